//go:build unix

package protect

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
)

// FuzzGitConfigMatchesGit checks that each file that Git accepts has the variables that Git lists.
func FuzzGitConfigMatchesGit(f *testing.F) {
	for _, seed := range []string{
		"[core]\n\thooksPath = a b # c\n\tbare\n", "\ufeff[remote \"a]\\\"b\"] url=\"c;d\"\\\r\ne\r\n", "; a\n[Include]path=~/b",
		"[core]\nhooksPath = \" a \"", "[core]\nhooksPath = a\\tb\\n\\b", "[core]\nhooksPath = a\t b", "[includeIf\t\"a\"]\npath=b", "[Branch.A]\nremote=b",
		"[core \"fsmonitor\x00\"]\nbare = a", "[core]\nhooksPath = a\x00b",
	} {
		f.Add(seed)
	}
	git, directory := testenv.RequireProgram(f, "git"), f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		list := exec.Command(git, "config", "--file", "-", "--no-includes", "--null", "--list")
		list.Dir, list.Env, list.Stdin = directory, []string{"HOME=" + directory}, strings.NewReader(text)
		output, err := list.Output()
		if err != nil {
			return
		}
		var expected []configEntry
		for variable := range strings.SplitSeq(string(output), "\x00") {
			key, value, _ := strings.Cut(variable, "\n")
			if first, last := strings.IndexByte(key, '.'), strings.LastIndexByte(key, '.'); key != "" {
				expected = append(expected, configEntry{key[:max(first, 0)], key[min(first+1, max(last, 0)):max(last, 0)], strings.ToLower(key[last+1:]), value})
			}
		}
		if entries := parseGitConfig(text); !slices.EqualFunc(entries, expected, isSameEntry) {
			t.Errorf("got %q, expected %q", entries, expected)
		}
	})
}

// isSameEntry ignores the kind of white space in a value, since some versions of Git replace each with a space.
func isSameEntry(a, b configEntry) bool {
	spaces := strings.NewReplacer("\t", " ", "\r", " ")
	a.value, b.value = spaces.Replace(a.value), spaces.Replace(b.value)
	return a == b
}

func TestNullCharacterInSubsectionIsNotInert(t *testing.T) {
	if hasOnlyInertChanges(nil, []byte("[core \"fsmonitor\x00\"]\n\tbare = ./program\n")) {
		t.Error("got an inert change, expected the variable core.fsmonitor")
	}
}
