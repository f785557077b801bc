package strictdecode_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

type listener struct {
	Port int `key:"port"`
}

type settings struct {
	listener
	Name    string                `key:"name"`
	Enabled *bool                 `key:"enabled"`
	Args    []strictdecode.Scalar `key:"args"`
	Limits  map[string]listener   `key:"limits"`
	Extra   any                   `key:"extra"`
	Token   strictdecode.Secret   `key:"token"`
}

func loadSettings(name, text string) (settings, error) {
	var loaded settings
	root, err := strictdecode.Parse(name, []byte(text))
	if err != nil {
		return loaded, err
	}
	root.Decode(&loaded)
	return loaded, root.Err()
}

func TestParseEquivalentEncodings(t *testing.T) {
	const asJSON = "{\n\t\"port\": 1e3,\n\t\"name\": \"\\ud83d\\ude00\",\n\t\"args\": [\"-p\", 80, true],\n" +
		"\t\"limits\": {\"a\": {\"port\": 1}, \"b\": {\"port\": 1}},\n\t\"enabled\": null, \"extra\": [1.50, null]\n}\n"
	const asYAML = "---\nport: 1_000\nname: 😀\nargs: [-p, 80, true]\nlimits:\n  a: &a {port: 1}\n  b: {<<: *a}\nenabled:\nextra: [1.50, ~]\n...\n---\n"
	expected := settings{
		listener: listener{1000}, Name: "😀", Args: []strictdecode.Scalar{"-p", "80", "true"},
		Limits: map[string]listener{"a": {1}, "b": {1}}, Extra: []any{strictdecode.Number("1.50"), nil},
	}
	for name, text := range map[string]string{"a.json": asJSON, "a.yaml": asYAML} {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		for _, saved := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
			got, err := loadSettings(name, saved)
			if diff := cmp.Diff(expected, got, cmp.AllowUnexported(settings{})); err != nil || diff != "" {
				t.Errorf("%s %q: %v\n%s", name, saved, err, diff)
			}
		}
	}
}

func TestErrListsAllProblems(t *testing.T) {
	_, err := loadSettings("a.yaml", "prot: 1\nenabled: \"yes\"\nname: 12\nlimits:\n  a: {port: true}\n  a: {}\n  b: {port: 1.5}\n  c: {port: 010}\nport: 99999999999999999999\n")
	expected := `a.yaml:1: prot: unknown key; did you mean "port"?
a.yaml:2: enabled: must be true or false, not text; write true or false, without quotes
a.yaml:3: name: must be text, not a number; put it in quotes
a.yaml:5: limits.a.port: must be a number, not true or false
a.yaml:6: limits.a: repeated key, first set on line 5; keep one
a.yaml:7: limits.b.port: must be an integer
a.yaml:8: limits.c.port: must be a plain decimal number, with no leading zero
a.yaml:9: port: is too large`
	if diff := cmp.Diff(expected, fmt.Sprint(err)); diff != "" {
		t.Error(diff)
	}
}

func TestParseSyntaxErrors(t *testing.T) {
	aliasExpansion := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 9; i++ {
		aliasExpansion += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	for _, c := range []struct{ name, text, expected string }{
		{"a.json", "", "is empty"},
		{"a.json", "{\n\"port\": 1 2\n}", "line 2: not valid JSON"},
		{"a.json", "{}\n{}", "line 2: unexpected data"},
		{"a.json", strings.Repeat("[", 100), "more than 64 levels"},
		{"a.json", "{\n/* the port\n}", "line 2: not valid JSON: invalid character '/' at start of value; close the comment"},
		{"a.json", "```json\n{}\n```", "remove the lines of ```"},
		{"a.yaml", "```yaml\nport: 1\n```", "line 1 is a Markdown fence"},
		{"a.json", "{'port': 1}", "use double quotes"},
		{"a.json", "{“port”: 1}", "replace the curly quote"},
		{"a.json", "{\u00a0}", "U+00A0"},
		{"a.json", `{"name": "C:\Users"}`, "write each \\ twice"},
		{"a.json", "{\n\"name\": \"caf\xe9\"}", "line 2: not UTF-8"},
		{"a.yaml", "port: 1\n# caf\xe9", "line 2: not UTF-8"},
		{"a.yaml", "a\x00:\x00", "line 1: not UTF-8"},
		{"a.yaml", "port: 1\ntoken: “hunter2”", "line 2: replace the curly quote"},
		{"a.yaml", "limits:\n  ‘delete_*’: {}", "line 2: replace the curly quote"},
		{"a.yaml", "# “a”\nargs: [“a{b}”]", "line 2, replace the curly quote"},
		{"a.yaml", "args: [a,\u00a0hunter2]", "line 1: replace the invisible or non-breaking character U+00A0"},
		{"a.yaml", "limits:\n\u00a0\u00a0a: {}", "line 2: replace the invisible"},
		{"a.yaml", "name: a\nport:\u00a01\nargs: []", "line 2, replace the invisible"},
		{"a.yaml", "name: a\u200b", "U+200B"},
		{"a.yaml", `name: "C:\Users"`, "single quotes"},
		{"a.yaml", "args: [*@corp.example]", "starts with * or &"},
		{"a.yaml", "args: [${HOME}]", "put text that contains"},
		{"a.yaml", "enabled: !!bool yes", "tags are not supported"},
		{"a.yaml", "a: &a [*a]", "more than 64 levels"},
		{"a.yaml", aliasExpansion, "more than 2000000 values"},
		{"a.yaml", "limits:\n\ta: 1", "not tabs"},
		{"a.yaml", "port: 1\n---\nport: 2", "second YAML document"},
		{"a.yaml", "token: !hunter2 x", "tags are not supported"},
		{"a.yaml", "token: *hunter2", "names no anchor"},
		{"a.yaml", strings.Repeat("#", strictdecode.MaxBytes+1), "larger than 16 MiB"},
	} {
		_, err := loadSettings(c.name, c.text)
		if got := fmt.Sprint(err); !strings.Contains(got, c.expected) || strings.Contains(got, "hunter2") {
			t.Errorf("%.30q: error = %s, expected %q", c.text, got, c.expected)
		}
	}
}

func TestErrorfSkipsRejectedValue(t *testing.T) {
	root, err := strictdecode.Parse("a.yaml", []byte("name: x\nlimits: 3\n"))
	if err != nil {
		t.Fatal(err)
	}
	root.Decode(new(settings))
	root.At("limits", "a", "port").Errorf("is required")
	root.At("port").Errorf("is required")
	expected := "a.yaml:1: port: is required\na.yaml:2: limits: must be a mapping, not a number"
	if diff := cmp.Diff(expected, fmt.Sprint(root.Err())); diff != "" {
		t.Error(diff)
	}
}

func TestSecretRedaction(t *testing.T) {
	value := settings{Token: "hunter2"}
	encoded, err := json.Marshal(value)
	if printed := fmt.Sprintf("%v %+v %#v %q %s", value, value, value, value.Token, encoded); err != nil || strings.Contains(printed, "hunter2") {
		t.Errorf("formatted value = %s, error = %v, expected no secret", printed, err)
	}
}

func TestParseQuotedNonASCIICharacters(t *testing.T) {
	if got, err := loadSettings("a.yaml", "name: '“a\u00a0b”' # “c\u00a0d”\nargs: [Ann’s]"); err != nil || got.Name != "“a\u00a0b”" || got.Args[0] != "Ann’s" {
		t.Errorf("name = %q, args = %q, error = %v", got.Name, got.Args, err)
	}
}

func TestErrTruncatesLongKey(t *testing.T) {
	text := `{"extra": {"` + strings.Repeat("k", 1<<20) + `": [` + strings.Repeat("0,", 50_000) + `{"a": 1, "a": 2}]}}`
	if _, err := loadSettings("a.json", text); err == nil || len(err.Error()) > 300 || !strings.Contains(err.Error(), "k…[50000].a: repeated key") {
		t.Errorf("error = %.400v, expected a short repeated-key error", err)
	}
}
