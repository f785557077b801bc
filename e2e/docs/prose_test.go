package docs_test

import (
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

func TestLinkTargetsExist(t *testing.T) {
	t.Parallel()
	pages := readPages(t, "*.md", "docs/*.md", "examples/*.md", "examples/*/*.md")
	anchors := map[string][]string{}
	for _, page := range pages {
		anchors[page.name] = page.anchors
	}
	for _, page := range pages {
		for _, link := range page.links {
			parsed, err := url.Parse(link)
			require.NoError(t, err)
			if parsed.IsAbs() {
				continue
			}
			target := page.name
			if parsed.Path != "" {
				target = path.Join(path.Dir(page.name), parsed.Path)
			}
			if _, err := os.Stat(testenv.GetRepositoryPath(target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page.name, link)
			} else if parsed.Fragment != "" && !slices.Contains(anchors[target], parsed.Fragment) {
				t.Errorf("%s links to %s, but that page's anchors are %v", page.name, link, anchors[target])
			}
		}
	}
}

func TestREADMELinksToEveryPage(t *testing.T) {
	t.Parallel()
	links := readPages(t, "README.md")[0].links
	for _, name := range globFiles(t, "docs/*.md") {
		if !slices.Contains(links, name) {
			t.Errorf("README.md does not link to %s", name)
		}
	}
}

// An inline command is usually incomplete, so it is compared with the --help output instead of being
// run.
func TestInlineCommandsExist(t *testing.T) {
	t.Parallel()
	testEnv, helps := newDocsEnv(t), map[string]string{}
	getHelp := func(command string) string {
		if helps[command] == "" {
			helps[command] = testEnv.Output(strings.Fields(command + " --help")...)
		}
		return helps[command]
	}
	subcommand, flag := regexp.MustCompile(`^[a-z]+$`), regexp.MustCompile(`^--?[a-z][a-z-]*`)
	for _, page := range readManual(t) {
		for _, span := range page.spans {
			arguments, isCommand := strings.CutPrefix(span, "sentinel ")
			if !isCommand {
				continue
			}
			arguments, _, _ = strings.Cut(arguments, " -- ")
			command := ""
			for word := range strings.FieldsSeq(strings.ReplaceAll(arguments, "[", "")) {
				name, listed := flag.FindString(word), getHelp(command)
				if subcommand.MatchString(word) && strings.Contains(listed, "Available Commands:") {
					name, command = word, command+" "+word
				}
				if name != "" && !regexp.MustCompile(`(?m)^ +(-\w, )?`+name+`[ ,]`).MatchString(listed) {
					t.Errorf("%s contains `%s`, but --help does not list %s", page.name, span, name)
					break
				}
			}
		}
	}
}
