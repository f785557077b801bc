package destination

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// goldmark takes quadratic time on some inputs. The wrappers in this file charge
// each step that can rescan its input to the extractor's budget.

const (
	// maxMarkdownNodes limits the memory of the syntax tree. Lines, blocks, brackets,
	// tags and code spans each count as one node.
	maxMarkdownNodes = 250_000
	// maxContinuations limits the sum of all lines' nesting depths, since goldmark allocates for each
	// level.
	maxContinuations = 1_000_000
	// maxBlockDepth limits the nesting of block quotes, lists and list items.
	maxBlockDepth = 64
	// maxHostPattern is the longest host that goldmark's autolink patterns match.
	maxHostPattern = 256
	// regexpWorkPerByte is the cost of matching one byte against a regular expression.
	regexpWorkPerByte = 24
	// maxExpansionBytes limits the HTML that repeated references add to the output.
	maxExpansionBytes = 1 << 20
)

// matchNothing disables email autolinks: an address in a sentence is not a link.
var matchNothing = regexp.MustCompile(`^\b\B`)

// A markdownMeter accounts for the work and memory of one parse.
type markdownMeter struct {
	*markupExtractor
	nodeCount         int
	continuationCount int
	block             ast.Node // the block whose inlines are being parsed
	brackets          []int    // the offsets of its unmatched opening brackets
}

func (m *markdownMeter) addNodes(count int) {
	m.nodeCount += count
	if m.nodeCount > maxMarkdownNodes {
		m.abortAsTooComplex()
	}
}

// parseMarkdown parses CommonMark with GFM autolinks. Emphasis, strikethrough and
// tables are left out: they have quadratic cases, and the candidate scans find
// every destination that they can expose.
func (e *markupExtractor) parseMarkdown(source []byte) ast.Node {
	meter := &markdownMeter{markupExtractor: e}
	meter.addNodes(bytes.Count(source, []byte("\n")))
	blockParsers := parser.DefaultBlockParsers()
	for i, entry := range blockParsers {
		blockParsers[i].Value = meteredBlockParser{entry.Value.(parser.BlockParser), meter}
	}
	var inlineParsers []util.PrioritizedValue
	for priority, inline := range []parser.InlineParser{
		parser.NewCodeSpanParser(), parser.NewLinkParser(), parser.NewAutoLinkParser(), parser.NewRawHTMLParser(),
		extension.NewLinkifyParser(extension.WithLinkifyEmailRegexp(matchNothing)),
	} {
		inlineParsers = append(inlineParsers, util.Prioritized(meteredInlineParser{inline, meter}, priority))
	}
	return parser.NewParser(
		parser.WithBlockParsers(blockParsers...),
		parser.WithInlineParsers(inlineParsers...),
		parser.WithParagraphTransformers(util.Prioritized(meteredDefinitionParser{meter}, 0)),
	).Parse(text.NewReader(source))
}

type meteredBlockParser struct {
	parser.BlockParser
	meter *markdownMeter
}

func (p meteredBlockParser) Open(parent ast.Node, reader text.Reader, context parser.Context) (ast.Node, parser.State) {
	node, state := p.BlockParser.Open(parent, reader, context)
	if node == nil {
		return nil, state
	}
	p.meter.addNodes(1)
	depth := 0
	for ancestor := parent; ancestor != nil; ancestor = ancestor.Parent() {
		depth++
	}
	if depth > maxBlockDepth {
		p.meter.abortAsTooComplex()
	}
	return node, state
}

// Continue is called for each open block on each line, and goldmark records each call.
func (p meteredBlockParser) Continue(node ast.Node, reader text.Reader, context parser.Context) parser.State {
	p.meter.chargeWork(16)
	p.meter.continuationCount++
	if p.meter.continuationCount > maxContinuations {
		p.meter.abortAsTooComplex()
	}
	return p.BlockParser.Continue(node, reader, context)
}

type meteredInlineParser struct {
	parser.InlineParser
	meter *markdownMeter
}

func (p meteredInlineParser) Parse(parent ast.Node, reader text.Reader, context parser.Context) ast.Node {
	meter, lines := p.meter, parent.Lines()
	if meter.block != parent {
		meter.block, meter.brackets = parent, meter.brackets[:0]
	}
	line, segment := reader.PeekLine()
	if isAutolinkStart(line) {
		// The URL pattern reads up to maxHostPattern bytes of the word, whether or not it matches.
		word, _, _ := bytes.Cut(line[1:min(len(line), maxHostPattern)], []byte(" "))
		meter.chargeWork(regexpWorkPerByte * len(word))
	}
	if line[0] == '<' {
		reader = meteredReader{reader, meter}
	}
	node := p.InlineParser.Parse(parent, reader, context)
	if node != nil {
		meter.addNodes(1)
	}
	switch {
	case node != nil && (line[0] == '[' || line[0] == '!'):
		meter.brackets = append(meter.brackets, segment.Start)
	case line[0] == ']' && len(meter.brackets) > 0:
		// goldmark searches for the label from the block's last line, and copies the label.
		last := len(meter.brackets) - 1
		lineIndex, _ := reader.Position()
		meter.chargeWork(lines.Len() - lineIndex + segment.Start - meter.brackets[last])
		meter.brackets = meter.brackets[:last]
	case line[0] == '<' && node != nil: // a complete tag, comment or autolink
	case line[0] == '`' && node != nil && node.Kind() == ast.KindText, bytes.HasPrefix(line, []byte("<!")), bytes.HasPrefix(line, []byte("<?")):
		// The search for a terminator reached the end of the block.
		meter.chargeWork(lines.At(lines.Len()-1).Stop - segment.Start)
	}
	return node
}

// isAutolinkStart reports whether a GFM autolink can start at line, after one optional delimiter.
func isAutolinkStart(line []byte) bool {
	if bytes.IndexByte([]byte(" *_~("), line[0]) >= 0 {
		line = line[1:]
	}
	return bytes.HasPrefix(line, []byte("www.")) || bytes.HasPrefix(line, []byte("http")) || bytes.HasPrefix(line, []byte("ftp:"))
}

// CloseBlock forwards the optional [parser.CloseBlocker] interface.
func (p meteredInlineParser) CloseBlock(parent ast.Node, reader text.Reader, context parser.Context) {
	if closer, ok := p.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, reader, context)
	}
}

// A meteredReader charges for the regular expression that goldmark matches at each
// tag, which can read to the end of the block before it fails.
type meteredReader struct {
	text.Reader
	meter *markdownMeter
}

func (r meteredReader) ReadRune() (rune, int, error) {
	r.meter.chargeWork(regexpWorkPerByte)
	return r.Reader.ReadRune()
}

func (r meteredReader) Match(pattern *regexp.Regexp) bool {
	line, position := r.Position()
	matches := pattern.MatchReader(r)
	r.SetPosition(line, position)
	return matches && r.Reader.Match(pattern)
}

// meteredDefinitionParser parses link reference definitions, for each of which
// goldmark copies the paragraph's remaining lines.
type meteredDefinitionParser struct{ meter *markdownMeter }

func (p meteredDefinitionParser) Transform(paragraph *ast.Paragraph, reader text.Reader, context parser.Context) {
	lines := paragraph.Lines()
	for i := range lines.Len() {
		segment := lines.At(i)
		if bytes.Contains(segment.Value(reader.Source()), []byte("]:")) {
			p.meter.chargeWork(lines.Len())
		}
	}
	parser.LinkReferenceParagraphTransformer.Transform(paragraph, reader, context)
}

// A meteredWriter collects rendered HTML, and aborts extraction past limit bytes.
type meteredWriter struct {
	extractor *markupExtractor
	limit     int
	output    strings.Builder
}

func (w *meteredWriter) Write(data []byte) (int, error) {
	w.extractor.chargeWork(len(data))
	if w.output.Len()+len(data) > w.limit {
		w.extractor.abortAsTooComplex()
	}
	return w.output.Write(data)
}

func (w *meteredWriter) String() string { return w.output.String() }
