//go:build unix

package protect

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// maxAncestorCount limits the commits that are searched besides the tips.
	maxAncestorCount = 1000
	// gitTimeout bounds the search, since a command can replace an object with a named pipe.
	gitTimeout = 10 * time.Second
)

// History is the commits that a repository had before a conversation could add to them.
type History struct {
	Repository Repository
	// Tips are the object ids of the references, with local branches first.
	Tips []string
}

// ReadHistory records the current references of repository.
func ReadHistory(repository Repository) History {
	history := History{Repository: repository}
	if repository.CommonDirectory == "" {
		return history
	}
	addTips := func(file string) {
		for line := range strings.Lines(string(readSmallFile(file))) {
			if id, _, _ := strings.Cut(strings.TrimSpace(line), " "); isObjectID(id) {
				history.Tips = append(history.Tips, id)
			}
		}
	}
	addTips(repository.CommonDirectory + "/HEAD")
	_ = filepath.WalkDir(repository.CommonDirectory+"/refs", func(path string, _ fs.DirEntry, _ error) error { // an unreadable reference is not trusted
		addTips(path)
		return nil
	})
	addTips(repository.CommonDirectory + "/packed-refs")
	return history
}

func isObjectID(text string) bool {
	id, err := hex.DecodeString(text)
	return err == nil && (len(id) == sha1.Size || len(id) == sha256.Size)
}

// hashObject returns the id of an object, in the hash function whose ids have idLength digits.
func hashObject(kind string, content []byte, idLength int) string {
	digest := sha1.New()
	if idLength == 2*sha256.Size {
		digest = sha256.New()
	}
	fmt.Fprintf(digest, "%s %d\x00%s", kind, len(content), content)
	return hex.EncodeToString(digest.Sum(nil))
}

// historyReader searches a History. It verifies each object's hash, because a confined command can
// overwrite objects and Git does not verify them on reading.
type historyReader struct {
	requests  io.Writer
	responses *bufio.Reader
	objects   map[string][]byte
	commits   []string // grows by the parents of the commits that were read
	isQueued  map[string]bool
	maxCount  int
}

func (h History) openReader(git string) (reader *historyReader, closeReader func(), err error) {
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	command := exec.CommandContext(ctx, git, "--git-dir", h.Repository.CommonDirectory, "--no-replace-objects", "cat-file", "--batch")
	// GIT_COMMON_DIR overrides a commondir file, and the empty protocol list stops a partial clone from fetching.
	command.Env = []string{"GIT_COMMON_DIR=" + h.Repository.CommonDirectory, "GIT_CONFIG_NOSYSTEM=1", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL="}
	var requests io.Writer
	var responses io.Reader
	if requests, err = command.StdinPipe(); err == nil {
		responses, err = command.StdoutPipe()
	}
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		cancel()
		return nil, nil, err
	}
	reader = &historyReader{
		requests: requests, responses: bufio.NewReader(responses),
		objects: map[string][]byte{}, isQueued: map[string]bool{}, maxCount: len(h.Tips) + maxAncestorCount,
	}
	for _, tip := range h.Tips {
		reader.queueCommit(tip)
	}
	return reader, func() {
		cancel()
		_ = command.Wait() // reports the cancellation
	}, nil
}

func (r *historyReader) queueCommit(id string) {
	if !r.isQueued[id] && len(r.commits) < r.maxCount {
		r.isQueued[id] = true
		r.commits = append(r.commits, id)
	}
}

// readObject returns the content of an object, or nil if it is missing or forged.
func (r *historyReader) readObject(id string) []byte {
	if content, isCached := r.objects[id]; isCached || !isObjectID(id) {
		return content
	}
	r.objects[id] = nil
	fmt.Fprintln(r.requests, id)
	header, _ := r.responses.ReadString('\n') // an incomplete header fails to parse
	var kind string
	var size int
	if _, err := fmt.Sscanf(header, id+" %s %d", &kind, &size); err != nil || size < 0 {
		return nil
	}
	if size > maxFileBytes {
		_, _ = r.responses.Discard(size + 1) // after an error, no later header parses
		return nil
	}
	content := make([]byte, size+1)
	if _, err := io.ReadFull(r.responses, content); err == nil && hashObject(kind, content[:size], len(id)) == id {
		r.objects[id] = content[:size]
	}
	return r.objects[id]
}

// containsFile reports whether a commit has content at path, as a symbolic link or a regular file.
func (r *historyReader) containsFile(path string, content []byte, isLink bool) bool {
	for i := 0; i < len(r.commits); i++ { //nolint:intrange // the loop appends parents to r.commits
		headers, _, _ := strings.Cut(string(r.readObject(r.commits[i])), "\n\n")
		var id, mode string
		for line := range strings.SplitSeq(headers, "\n") {
			if name, value, _ := strings.Cut(line, " "); name == "tree" {
				id = value
			} else if slices.Contains([]string{"parent", "object"}, name) { // object is the target of a tag
				r.queueCommit(value)
			}
		}
		for name := range strings.SplitSeq(path, "/") {
			id, mode = findTreeEntry(r.readObject(id), name, len(id)/2)
		}
		if id != "" && isLink == (mode == "120000") && id == hashObject("blob", content, len(id)) {
			return true
		}
	}
	return false
}

func findTreeEntry(tree []byte, name string, idSize int) (id, mode string) {
	for {
		header, rest, found := bytes.Cut(tree, []byte{0})
		if !found || len(rest) < idSize {
			return "", ""
		}
		if entryMode, entryName, _ := bytes.Cut(header, []byte(" ")); string(entryName) == name {
			return hex.EncodeToString(rest[:idSize]), string(entryMode)
		}
		tree = rest[idSize:]
	}
}
