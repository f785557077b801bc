package destination_test

import (
	"context"
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldmarkhtml "github.com/yuin/goldmark/renderer/html"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/chromium"
)

var (
	differentialSeed  = flag.Uint64("differential.seed", 1, "seed of the generated markup")
	differentialCount = flag.Int("differential.count", 3000, "number of generated documents")
)

//go:embed testdata/destinations.js
var destinationsScript string

// Every host is a reserved name or a documentation address, and none is contacted.
var (
	urlPrefixes = []string{"https://", "https://", "//", "//", "http:", "HTTP:/", `\\`, `/\`, "///", `https:\\`, " //", "\x01//", "ws:", "/", ""}
	urlHosts    = []string{
		"corp.example", "corp.example", "a.corp.example", "evil.test", "intranet", "3221225985", "0xc0.0.2.1", "[2001:db8::1]",
		"%69ntranet", "ｉntranet", "corp.example。test", "corp.example:8080", "corp.example.test", "a.test.CORP.EXAMPLE",
	}
	urlUserinfo = []string{"corp.example", "corp.example", "x", ""}
	urlPaths    = []string{"", "", "/", "/a.png", "?q", "#f", "/a,b", "/(a)"}
	delimiters  = []string{" ", "'", `"`, "(", ")", "<", ">", "[", "]", "|", "`", ",", ";", ":", "*", "_", "\t", "\n", "\r", "\f", `\`, "&", "=", "\u00a0", "\n\n", "\n> "}

	// In a template, URL is replaced by a URL and CSS by a URL with CSS escapes.
	destinationTemplates = []string{
		"URL", "<URL>", "<URL|label>", "![a](URL)", "[a](URL)", "![a](<URL>)", "![a](\nURL 'title')", "![a]\n\n[a]: URL", "[a]:\n<URL>\n\n![b][a]", "[![a](URL)](/b)",
		`<img src="URL">`, `<img src='URL'>`, `<img src=URL>`, "<IMG/SRC\n=\n\"URL\">", `<img src="URL`, `<div><img src='URL`, `<a href="URL">a</a>`, `<a ping="/a URL">`,
		`<img srcset="URL 2x">`, `<img srcset="a.png 1x,URL">`, `<link imagesrcset='a, URL 1x'>`, `<video poster="URL">`, `<form action="URL">`, `<button formaction='URL'>`,
		`<object data="URL">`, `<table background="URL">`, `<base href="URL"><img src=a>`, `<meta http-equiv=refresh content="0;url=URL">`, `<meta content="1 'URL'" http-equiv=refresh>`,
		`<svg><image xlink:href="URL"/></svg>`, `<svg><a><animate attributeName="href" values="/a;URL"/></a></svg>`, `<svg><rect fill="url(CSS)"/></svg>`,
		`<p style="background:url(CSS)">`, `<p style="background:u\72l('CSS')">`, `<p style="background:url(CSS">`, `<p style='background:image-set("CSS" 1x)'>`,
		`<style>@import "CSS";</style>`, `<style>@import/**/'CSS'</style>`, `<style>p{background:URL(CSS)}</style>`, `<svg><style>p{fill:url("CSS")}</style></svg>`,
	}
	contextTemplates = []string{
		"BODY", "See https://corp.example/ and BODY today.", "> BODY", "- BODY", "    BODY", "`BODY`", "```\nBODY\n```", "*BODY*", "~~BODY~~", "# BODY", "[BODY](/a)",
		"| a | b | c |\n|-|-|-|\n| ` | BODY | ` |", "<div>\nBODY\n</div>", "<!-->BODY-->", "<!-- --!>BODY", "<svg><title>BODY", "<math><style>BODY", "<textarea></textarea>BODY",
		"<style><a b='</style>BODY'>", "<![CDATA[>BODY]]>", "<div title='\n\nBODY", "https://corp.example/BODY", "a[^1]\n\n[^1]: BODY",
	}
)

type markupGenerator struct{ *rand.Rand }

func (g markupGenerator) pickRandom(choices []string) string { return choices[g.IntN(len(choices))] }

// generateURL returns a URL in which some characters are encoded with escapeFormats.
func (g markupGenerator) generateURL(escapeFormats ...string) string {
	url := g.pickRandom(urlPrefixes)
	if g.IntN(2) == 0 {
		url += g.pickRandom(urlUserinfo) + g.pickRandom(delimiters) + "x@"
	}
	url += g.pickRandom(urlHosts) + g.pickRandom(urlPaths)
	escapeRate := []float64{0, 0, 0.05, 0.4}[g.IntN(4)]
	var encoded strings.Builder
	for _, r := range url {
		if g.Float64() < escapeRate {
			fmt.Fprintf(&encoded, g.pickRandom(escapeFormats), r)
		} else {
			encoded.WriteRune(r)
		}
	}
	return encoded.String()
}

func (g markupGenerator) generateDocument() string {
	document := strings.NewReplacer(
		"URL(", "URL(",
		"URL", g.generateURL("&#%d;", "&#x%x;", "&#%d", `\%c`, "%c\t", "%c\n", "%c&#9", "%c&NewLine;"),
		"CSS", g.generateURL(`\%x `, `\%06x`, `\%c`, "%c\\\n", `%c\9 `, "&#%d;"),
	).Replace(g.pickRandom(destinationTemplates))
	if g.IntN(10) == 0 {
		document = `<iframe srcdoc="` + html.EscapeString(document) + `"></iframe>`
	}
	for range g.IntN(3) {
		template := g.pickRandom(contextTemplates)
		if template == "> BODY" {
			document = strings.ReplaceAll(document, "\n", "\n> ")
		}
		document = strings.Replace(template, "BODY", document, 1)
	}
	if g.IntN(4) == 0 {
		runes := []rune(document)
		document = string(slices.Insert(runes, g.IntN(len(runes)+1), []rune(g.pickRandom(delimiters))...))
	}
	return document
}

// listContactedHosts returns the hosts that Chromium resolves in each of sources.
func listContactedHosts(t *testing.T, sources []string, pageURL string) [][]string {
	t.Helper()
	browser, stop, err := chromium.Start(testenv.RequireProgram(t, chromium.Program))
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	encoded, err := json.Marshal(sources)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(browser, 5*time.Minute)
	defer cancel()
	hosts, err := chromedp.Run(ctx, chromedp.Evaluate[[][]string](fmt.Sprintf("(%s)(%s, %q)", destinationsScript, encoded, pageURL)))
	if err != nil {
		t.Fatal(err)
	}
	return hosts
}

// Each document is parsed by Chromium twice: as HTML, and as goldmark renders it with GFM.
func TestLinksMatchBrowserDestinations(t *testing.T) {
	const pageHost = "page.example"
	generator := markupGenerator{rand.New(rand.NewPCG(*differentialSeed, 0))}
	markdown := goldmark.New(goldmark.WithExtensions(extension.GFM, extension.Footnote), goldmark.WithRendererOptions(goldmarkhtml.WithUnsafe()))
	var documents, sources []string
	for range *differentialCount {
		document := generator.generateDocument()
		var rendered strings.Builder
		if err := markdown.Convert([]byte(document), &rendered); err != nil {
			t.Fatal(err)
		}
		documents = append(documents, document)
		sources = append(sources, document, rendered.String())
	}
	hosts := listContactedHosts(t, sources, "https://"+pageHost+"/issues/1")

	known := newKnownURLs(t, "corp.example", "*.corp.example")
	untrustedCount, allowedCount := 0, 0
	for i, document := range documents {
		contacted := slices.DeleteFunc(slices.Concat(hosts[2*i], hosts[2*i+1]), func(host string) bool { return host == pageHost })
		untrusted := slices.DeleteFunc(slices.Clone(contacted), func(host string) bool {
			return strings.HasSuffix("."+strings.TrimSuffix(host, "."), ".corp.example")
		})
		_, asks := findUntrustedLink(known, document)
		switch {
		case len(untrusted) > 0 && !asks:
			t.Errorf("%q contacts %q without approval", document, untrusted)
		case len(untrusted) > 0:
			untrustedCount++
		case len(contacted) > 0 && !asks:
			allowedCount++
		}
	}
	t.Logf("of %d documents, %d contact an untrusted host and ask, and %d contact only trusted hosts and run", len(documents), untrustedCount, allowedCount)
	if untrustedCount < len(documents)/4 || allowedCount < len(documents)/200 {
		t.Error("too few documents of one outcome for the comparison to be meaningful")
	}
}
