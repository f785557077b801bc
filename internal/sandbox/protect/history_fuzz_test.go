//go:build unix

package protect

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"testing"
)

// FuzzForgedObjectsAreIgnored checks that no output of `git cat-file --batch` adds a file to a commit.
func FuzzForgedObjectsAreIgnored(f *testing.F) {
	const idLength = 40
	formatTree := func(content string) []byte {
		blobID, _ := hex.DecodeString(hashObject("blob", []byte(content), idLength))
		return append([]byte("100644 AGENTS.md\x00"), blobID...)
	}
	treeID := hashObject("tree", formatTree("committed"), idLength)
	commit := []byte("tree " + treeID + "\n\nA message\n")
	commitID := hashObject("commit", commit, idLength)
	formatOutput := func(tree []byte) []byte {
		return fmt.Appendf(nil, "%s commit %d\n%s\n%s tree %d\n%s\n", commitID, len(commit), commit, treeID, len(tree), tree)
	}
	containsFile := func(output []byte, content string) bool {
		reader := historyReader{
			requests: io.Discard, responses: bufio.NewReader(bytes.NewReader(output)), objects: map[string][]byte{}, isQueued: map[string]bool{}, maxCount: 2,
		}
		reader.queueCommit(commitID)
		return reader.containsFile("AGENTS.md", []byte(content), false)
	}
	if !containsFile(formatOutput(formatTree("committed")), "committed") {
		f.Fatal("the committed file was not found")
	}
	f.Add(formatOutput(formatTree("forged")))
	f.Add([]byte(commitID + " commit -1\n"))
	f.Add([]byte(commitID + " missing\n"))
	f.Fuzz(func(t *testing.T, output []byte) {
		if containsFile(output, "forged") {
			t.Errorf("the output %q added a file to the commit", output)
		}
	})
}
