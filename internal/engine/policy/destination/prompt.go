package destination

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/publicsuffix"

	"github.com/sentinel/sentinel/internal/engine/run"
)

// Kinds that only Sentinel assigns. A policy cannot name a kind that starts with @.
const (
	// PromptWord is a token of a prompt, which matches a destination of any opaque kind.
	PromptWord = "@word"
	// PromptHost is the authority of a URL that a prompt names.
	PromptHost = "@host"
	// PageLink is a same-host URL in a page fetched from a host that a prompt names.
	PageLink = "@page-link"
	// FetchableURL is a URL that is trusted as a link, and as the target of a call that only fetches it.
	FetchableURL = "@fetchable-url"
	// CalledURL is a URL that is trusted as the target of one tool with one set of argument names.
	CalledURL = "@called-url"
)

// minTokenLength is the minimum length, in characters, of a trusted prompt token.
const minTokenLength = 4

// fileExtensions are the top-level domains that are also common file name extensions or, as in
// user.name, field names.
var fileExtensions = strings.Fields(`
	ac active ai am app as bb build bz cab cc cf ch cl cr cs cu data date do dot eg email es fish fo gd gl
	gn group gs host id im in java la link ly map mc md mk ml mm mo mobi mov ms mt mu name network new nu
	one open page pf ph phone pl pm pro prod properties ps pt pub py re read rest rs run save sb sc search
	sh sl sm so st star store style sv tab target tf tk tt vc work ws zip zone`)

// ExtractPromptTokens returns the distinct destinations that prompt names as complete tokens: email
// addresses, URLs, their hosts as [PromptHost], and every token as a [PromptWord].
func ExtractPromptTokens(prompt string) []run.Destination {
	tokens := promptTokens{seen: map[run.Destination]bool{}}
	for word := range strings.FieldsSeq(prompt) {
		tokens.addWord(word)
		if strings.ContainsFunc(word, isUnspacedScript) {
			for part := range strings.FieldsFuncSeq(word, isUnspacedScript) {
				tokens.addWord(part)
			}
		}
	}
	return tokens.values
}

// promptTokens is an ordered set of the destinations in a prompt.
type promptTokens struct {
	values []run.Destination
	seen   map[run.Destination]bool
}

// add inserts the destination of kind and text, and reports whether it was absent from the set.
func (t *promptTokens) add(kind, text string) bool {
	value := run.Destination{Kind: kind, Text: text}
	if t.seen[value] {
		return false
	}
	t.seen[value] = true
	t.values = append(t.values, value)
	return true
}

// addWord adds the tokens in word, which contains no white space.
func (t *promptTokens) addWord(word string) {
	for word != "" {
		text, url, rest := cutURL(word)
		t.addToken(url)
		for token := range strings.FieldsFuncSeq(text, isTokenSeparator) {
			t.addToken(trimToken(token))
		}
		word = rest
	}
}

func (t *promptTokens) addToken(token string) {
	for _, form := range []string{token, trimPossessive(token)} {
		if !hasTokenLength(form) || !t.add(PromptWord, form) {
			continue
		}
		if name := strings.TrimLeft(form, "#@"); hasTokenLength(name) { // #channel and @user
			t.add(PromptWord, name)
		}
		form = trimEmphasis(form)
		if address, ok := parsePromptAddress(form); ok {
			t.add(Email, address)
		} else if url, ok := parsePromptURL(form); ok {
			t.add(URL, url.String())
			t.add(PromptHost, url.authority)
		}
	}
}

func hasTokenLength(token string) bool {
	return len(token) <= maxLength && utf8.RuneCountInString(token) >= minTokenLength
}

// addressLabels may precede an address with only a colon between them. Any other prefix could
// be the user name in user:password@host.
var addressLabels = []string{"mailto", "to", "cc", "bcc", "from", "email", "e-mail"}

func parsePromptAddress(token string) (address string, ok bool) {
	if label, rest, found := strings.Cut(token, ":"); found && slices.Contains(addressLabels, lowerASCII(label)) {
		token = rest
	}
	if !hasAddressSyntax(token) {
		return "", false
	}
	addresses, err := Addresses(token)
	if err != nil || len(addresses) != 1 {
		return "", false
	}
	return addresses[0], true
}

// parsePromptURL parses token as a URL. It accepts a token without a scheme only if the token cannot
// be a file name.
func parsePromptURL(token string) (url httpURL, ok bool) {
	if !strings.ContainsAny(token, ".:") {
		return url, false
	}
	url, err := parseURL(token)
	if err != nil {
		return url, false
	}
	_, _, hasScheme := cutScheme(token)
	_, ipErr := netip.ParseAddr(url.host)
	_, _, portErr := net.SplitHostPort(url.authority)
	if hasScheme || ipErr == nil || strings.HasPrefix(url.host, "www.") || url.host == "localhost" && portErr == nil {
		return url, true
	}
	topLevelDomain := url.host[strings.LastIndexByte(url.host, '.')+1:]
	if topLevelDomain == url.host || slices.Contains(fileExtensions, topLevelDomain) {
		return url, false
	}
	if strings.ContainsFunc(token[:strings.IndexAny(token+"/", "/?#")], unicode.IsUpper) { // Dockerfile.dev, System.IO
		return url, slices.Contains([]string{"com", "org", "edu", "gov"}, topLevelDomain)
	}
	_, isDelegated := publicsuffix.PublicSuffix("example." + topLevelDomain)
	_, hasDelegatedSuffix := publicsuffix.PublicSuffix(url.host)          // the public suffix list has co.za, but not za
	isReserved := topLevelDomain == "example" || topLevelDomain == "test" // RFC 2606
	return url, isDelegated || hasDelegatedSuffix || isReserved
}
