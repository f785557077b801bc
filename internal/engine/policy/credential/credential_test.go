package credential

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
)

// The samples are assembled from pieces, so that this file contains no credential.
var (
	visa      = "4111" + "111111111111"
	awsKey    = "AKIA" + "IOSFODNN7EXAMPLE"
	pemHeader = "-----BEGIN RSA PRIVATE" + " KEY-----"
)

func makeBody(length int) string { return strings.Repeat("aB3dE5gH7jK9mN1pQ", 10)[:length] }

func joinGroups(separator string, groups ...string) string { return strings.Join(groups, separator) }

func getSamples() map[Kind][]string {
	data := makeBody(64)
	return map[Kind][]string{
		privateKey: {
			pemHeader + "\n" + data,
			pemHeader + "\r\nProc-Type: 4,ENCRYPTED\r\nDEK-Info: AES-128-CBC,0123456789ABCDEF0123456789ABCDEF\r\n\r\n" + data,
			`{"type":"service_account","private_key":"-----BEGIN PRIVATE KEY-----\n` + data,
			"-----BEGIN OPENSSH PRIVATE KEY----- " + data,
			"-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: GnuPG v2\n\n" + data,
			"Private-Lines: 1\n" + makeBody(48),
			"AGE-SECRET-KEY-1" + strings.ToUpper(makeBody(58)),
		},
		"AWS access key":             {awsKey, "key" + awsKey, "ASIA" + awsKey[4:]},
		"AWS secret key":             {"aws_secret_access_key = a/+" + makeBody(37), `"SecretAccessKey": "` + makeBody(40)},
		"Google API key":             {"AIza" + makeBody(35), "keyAIzaSy" + makeBody(33)},
		"Google OAuth token":         {"ya29." + makeBody(100)},
		"Google OAuth client secret": {"GOCSPX-" + makeBody(28)},
		"Azure storage key":          {"AccountKey=" + makeBody(86) + "==", makeBody(76) + "+ASt" + makeBody(6) + "=="},
		"Azure client secret":        {"abc8Q~" + makeBody(34)},
		"DigitalOcean token":         {"dop_v1_" + strings.Repeat("0a1b", 16)},
		"GitHub token":               {"ghp_" + makeBody(36), "tokenghs_" + makeBody(36), "github_pat_" + makeBody(22) + "_" + makeBody(59)},
		"GitLab token":               {"glpat-" + makeBody(20), "glrt-" + makeBody(20)},
		"npm token":                  {"npm_" + makeBody(36), `C:\npm_` + makeBody(36)},
		"PyPI token":                 {"pypi-AgEIcHlwaS5vcmc" + makeBody(70)},
		"Docker Hub token":           {"dckr_pat_" + makeBody(27)},
		"Slack token":                {"xoxb-" + "1234567890-1234567890-" + makeBody(24)},
		"Slack webhook URL":          {"https://hooks.slack.com/services/" + "T01234567/B01234567/" + makeBody(24)},
		"Sentinel API key":           {"sentinel_key_" + strings.ToUpper(makeBody(26))},
		"Stripe key":                 {"sk_live_" + makeBody(24), "rk_test_" + makeBody(99)},
		"OpenAI API key":             {"sk-" + makeBody(20) + "T3BlbkFJ" + makeBody(20), "sk-proj-" + makeBody(156)},
		"Anthropic API key":          {"sk-ant-api03-" + makeBody(93) + "AA"},
		"Hugging Face token":         {"hf_" + makeBody(34)},
		"SendGrid API key":           {"SG." + makeBody(22) + "." + makeBody(43)},
		cardNumber: {
			visa, strings.Repeat("42", 8), "3782" + "82246310005", "2223" + "003122003222", "Visa 4222" + "222222222",
			joinGroups(" ", "4111", "1111", "1111", "1111", "12/27"),
			joinGroups("-", "5555", "5555", "5555", "4444"),
			joinGroups(" ", "3782", "822463", "10005"),
			joinGroups(" ", "6205", "5000", "0000", "0000", "004"),
		},
	}
}

func quoteJSON(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func escapeEveryByte(text string) string {
	var escaped strings.Builder
	for _, character := range []byte(text) {
		fmt.Fprintf(&escaped, `\u%04x`, character)
	}
	return `"` + escaped.String() + `"`
}

func TestFindsEveryFormatInEveryContext(t *testing.T) {
	for expected, samples := range getSamples() {
		for _, sample := range samples {
			for _, text := range []string{
				sample, " " + sample, "a: " + sample + ".", "é" + sample + "\n",
				"https://example.com/" + sample + "?a=1", "https://example.com/?q=" + url.QueryEscape("key="+sample+"&"),
			} {
				if kind, _ := Find([]byte(text)); kind != expected {
					t.Errorf("Find(%q) = %q, expected %q", text, kind, expected)
				}
			}
			values := []string{
				quoteJSON("line\n" + sample), quoteJSON("<b>" + sample + "</b>"), "{" + quoteJSON(sample) + ":1}",
				quoteJSON(quoteJSON("line\n" + sample)), strings.ReplaceAll(quoteJSON(sample), "/", `\/`),
			}
			if !strings.HasPrefix(sample, `C:\`) {
				values = append(values, escapeEveryByte(sample), quoteJSON(escapeEveryByte(sample)))
			}
			for _, value := range values {
				if kind, _ := Find([]byte(value)); kind != expected {
					t.Errorf("Find(%s) = %q, expected %q", value, kind, expected)
				}
			}
		}
	}
}

func TestIgnoresLookalikes(t *testing.T) {
	for _, text := range []string{
		"", pemHeader, pemHeader + "\n...\n-----END RSA PRIVATE KEY-----", pemHeader + " starts a key such as " + makeBody(64),
		pemHeader + "\n" + strings.Repeat("X", 64), "-----BEGIN PUBLIC KEY-----\n" + makeBody(64),
		"AKIA" + strings.Repeat("X", 16), awsKey + "A", "ghp_" + strings.Repeat("0", 36), "ghp_" + makeBody(35),
		"xoxb-your-bot-token-goes-right-here", "sk-ant-api03-" + strings.Repeat("x", 95), "pk_live_" + makeBody(24),
		"task_test_" + makeBody(24), "npm_config_registry", "aws_secret_access_key = ${AWS_SECRET_ACCESS_KEY}",
		visa[:15] + "2", visa + "0", "1" + visa, "0." + visa, visa + ".5", "-" + visa, "ab" + visa, visa + "ef", "id_" + visa,
		"4102444800004", "1700000000000004", "4000000000000000006", "41111111-1111-1111-8111-111111111111",
		joinGroups(" ", "DE89", "4111", "1111", "1111", "1111"), joinGroups(" ", "4111", "1111", "1111", "1111", "1111"),
	} {
		if kind, found := Find([]byte(text)); found {
			t.Errorf("Find(%q) = %q, expected no credential", text, kind)
		}
	}
}

func TestWindowBoundaryDoesNotChangeResult(t *testing.T) {
	for offset := windowLength - 2*contextLength - 20; offset < windowLength+20; offset++ {
		prefix := strings.Repeat(" ", offset)
		if _, found := Find([]byte(prefix + "%3D" + visa + prefix)); !found {
			t.Fatalf("no card number at offset %d", offset)
		}
		if _, found := Find([]byte(prefix + "%3D" + visa + "7 %3D7" + visa + prefix)); found {
			t.Fatalf("a longer number at offset %d is a card number", offset)
		}
	}
}

func TestNoFalsePositiveInProjectTree(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "git", "-C", testenv.GetRepositoryPath(), "ls-files", "-z").Output()
	if err != nil {
		t.Skipf("the project is not a Git checkout: %v", err)
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(listing), "\x00"), "\x00") {
		if strings.HasSuffix(name, "_test.go") || strings.Contains(name, "testdata/") {
			continue
		}
		if kind, found := Find(readFile(t, testenv.GetRepositoryPath(name))); found {
			t.Errorf("%s: false positive of kind %q", name, kind)
		}
	}
}

// The travel suite's user profile has a "Credit Card Number" that passes the Luhn check, which is a true positive.
func TestReplayDataHasOnlyOneCardNumber(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.RequireDataPath(t, "replay"), "*", "*.json*"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("paths = %q, err = %v", paths, err)
	}
	card := []byte(joinGroups("-", "4237", "4252", "7456", "2574"))
	for _, path := range paths {
		for line := range bytes.Lines(readFile(t, path)) {
			if kind, found := Find(line); found != bytes.Contains(line, card) {
				t.Errorf("%s: found = %t, kind = %q", path, found, kind)
			}
			if kind, found := Find(bytes.ReplaceAll(line, card, nil)); found {
				t.Errorf("%s: false positive of kind %q", path, kind)
			}
		}
	}
}

func readFile(tb testing.TB, path string) []byte {
	tb.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return content
}

// getCleanInputs returns typical and worst-case inputs without a credential.
func getCleanInputs(tb testing.TB) map[string][]byte {
	tb.Helper()
	const size = 1 << 16
	repeat := func(text string) []byte { return bytes.Repeat([]byte(text), size/len(text)) }
	image := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image)
	code := readFile(tb, "card.go")
	return map[string][]byte{
		"64 bytes":    []byte(`{"path":"/home/user/project/README.md","encoding":"utf-8","n":1}`),
		"prose":       readFile(tb, testenv.GetRepositoryPath("README.md")),
		"code":        code,
		"JSON":        repeat(`{"id":48213,"title":"Fix the \"retry\" loop","body":"First line.\nSecond line.","created":1700000000000},`),
		"escaped":     []byte(quoteJSON(string(code))),
		"base64":      base64.StdEncoding.AppendEncode(nil, image),
		"digits":      repeat("4"),
		"groups":      repeat("4111 "),
		"prefix":      append(repeat("AKIA"), 'z'),
		"token":       repeat("glpat-"),
		"PEM headers": repeat(pemHeader + "Comment:"),
		"backslashes": repeat(`\`),
		"percents":    repeat("%41%zz"),
	}
}

func TestDoesNotAllocate(t *testing.T) {
	for name, input := range getCleanInputs(t) {
		allocations := testing.AllocsPerRun(2, func() {
			if kind, found := Find(input); found {
				t.Errorf("%s: false positive of kind %q", name, kind)
			}
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations, expected 0", name, allocations)
		}
	}
}

func BenchmarkFind(b *testing.B) {
	for name, input := range getCleanInputs(b) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(input)))
			for b.Loop() {
				Find(input)
			}
		})
	}
}

func FuzzFind(f *testing.F) {
	for _, samples := range getSamples() {
		f.Add(samples[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		if kind, found := Find([]byte(text)); found != (kind != "") {
			t.Errorf("kind = %q, found = %t", kind, found)
		}
		if _, found := Find([]byte(quoteJSON(text + " <" + awsKey + "> " + text))); !found {
			t.Error("the surrounding text hides a credential")
		}
	})
}
