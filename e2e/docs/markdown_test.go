package docs_test

import (
	"bytes"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

// page contains the elements of a Markdown file that the tests check.
type page struct {
	name    string // file path in the repository
	blocks  []block
	spans   []string // inline code
	links   []string
	anchors []string
}

type block struct {
	language, text string
	line           int
}

func globFiles(t *testing.T, patterns ...string) (names []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, err := fs.Glob(os.DirFS(testenv.GetRepositoryPath()), pattern)
		if len(found) == 0 {
			t.Fatalf("no file matches the pattern %s: %v", pattern, err)
		}
		names = append(names, found...)
	}
	return names
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(testenv.GetRepositoryPath(name))
	require.NoError(t, err)
	return string(content)
}

func readPages(t *testing.T, patterns ...string) (pages []page) {
	for _, name := range globFiles(t, patterns...) {
		p, source := page{name: name}, []byte(readFile(t, name))
		document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
		require.NoError(t, ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
			if entering {
				p.addNode(node, source)
			}
			return ast.WalkContinue, nil
		}))
		pages = append(pages, p)
	}
	return pages
}

// GitHub derives an anchor from a heading by removing this punctuation.
var punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)

func (p *page) addNode(node ast.Node, source []byte) {
	addBlock := func(language string) {
		if lines := node.Lines(); lines.Len() > 0 {
			first := 1 + bytes.Count(source[:lines.At(0).Start], []byte("\n"))
			p.blocks = append(p.blocks, block{language, string(lines.Value(source)), first})
		}
	}
	switch node := node.(type) {
	case *ast.FencedCodeBlock:
		addBlock(string(node.Language(source)))
	case *ast.CodeBlock:
		addBlock("sh")
	case *ast.CodeSpan:
		p.spans = append(p.spans, extractPlainText(node, source))
	case *ast.Link:
		p.links = append(p.links, string(node.Destination))
	case *ast.Image:
		p.links = append(p.links, string(node.Destination))
	case *ast.Heading:
		words := punctuation.ReplaceAllString(strings.ToLower(extractPlainText(node, source)), "")
		p.anchors = append(p.anchors, strings.ReplaceAll(words, " ", "-"))
	}
}

func extractPlainText(node ast.Node, source []byte) (plain string) {
	if leaf, ok := node.(*ast.Text); ok {
		return string(leaf.Value(source))
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		plain += extractPlainText(child, source)
	}
	return plain
}
