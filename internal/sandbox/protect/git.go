//go:build unix

package protect

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxFileBytes limits the size of a file whose content is examined.
const maxFileBytes = 8 << 20

var (
	// gitLayoutNames make a directory a Git directory, or are protected in one.
	gitLayoutNames = []string{".git", "head", "objects", "refs", "config", "config.worktree", "commondir", "hooks", "remotes", "rebase-merge"}
	// gitDataDirectories hold nothing that Git runs, but a branch may have a protected name.
	gitDataDirectories = []string{"objects", "refs", "logs", "lfs"}
)

func isGitName(name string) bool { return slices.Contains(gitLayoutNames, strings.ToLower(name)) }

func isInsideDotGit(path string) bool { return strings.Contains(path+"/", "/.git/") }

// isGitDirectory reports whether Git could take directory for a repository, bare or not.
func isGitDirectory(directory string, entries listing) bool {
	return strings.EqualFold(filepath.Base(directory), ".git") ||
		(entries.contains("HEAD") && (entries.contains("commondir") || (entries.contains("objects") && entries.contains("refs"))))
}

func (s *scanner) addGitDirectory(directory string, entries listing, isGenerated bool) {
	s.gitDirectories[directory] = true
	for _, name := range entries.Files {
		switch path := directory + "/" + name; strings.ToLower(name) {
		case "config", "config.worktree":
			s.addProtected(path, isGenerated)
			if !isGenerated {
				s.GitConfigs[path] = s.addConfigReferences(path, directory, 0)
			}
		case "commondir", "hooks", "remotes", "rebase-merge":
			s.addProtected(path, isGenerated)
		}
	}
	if entries.contains("hooks") {
		s.addProtected(directory+"/hooks", isGenerated)
	}
	if entries.contains("remotes") && isInsideDotGit(directory) {
		s.addProtected(directory+"/remotes", isGenerated)
	}
	if todo := directory + "/rebase-merge/git-rebase-todo"; entries.contains("rebase-merge") && hasExecCommand(readSmallFile(todo)) {
		s.addTree(todo, false)
	}
	if s.Scope.HooksPath != "" && !isGenerated {
		s.addHooksPath(s.Scope.HooksPath, directory)
	}
}

// hasExecCommand reports whether a rebase's todo list makes `git rebase --continue` run a command.
func hasExecCommand(todo []byte) bool {
	for line := range strings.Lines(string(todo)) {
		if words := strings.Fields(line); len(words) > 0 && (words[0] == "exec" || words[0] == "x") {
			return true
		}
	}
	return len(todo) > maxFileBytes
}

// readSmallFile returns up to maxFileBytes+1 bytes of the regular file at path, or nil.
func readSmallFile(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxFileBytes+1)) // partial content matches nothing that is trusted
	return data
}

// readPointer returns the path that follows prefix in a file such as .git or commondir.
func readPointer(file, prefix string) (path string, ok bool) {
	text, ok := strings.CutPrefix(strings.TrimRight(string(readSmallFile(file)), "\r\n"), prefix)
	if !ok || text == "" {
		return "", false
	}
	path, err := filepath.EvalSymlinks(joinUncleaned(filepath.Dir(file), text))
	return path, err == nil
}

// findLinkedWorktree returns the working tree that the Git directory of a linked worktree names.
func findLinkedWorktree(gitDirectory string) (worktree string, found bool) {
	dotGit, found := readPointer(gitDirectory+"/gitdir", "")
	return filepath.Dir(dotGit), found
}

// Repository locates a Git repository. It is zero if there is none.
type Repository struct {
	// Worktree is the top of the working tree.
	Worktree string
	// CommonDirectory holds the objects, references and configuration.
	CommonDirectory string
}

// FindRepository returns the repository that contains directory. It follows a .git file only to a
// repository that has the working tree as a linked worktree or a submodule, so that a file in a
// downloaded archive cannot expose another repository.
func FindRepository(directory string) Repository {
	for ; directory != "/"; directory = filepath.Dir(directory) {
		dotGit := directory + "/.git"
		info, err := os.Lstat(dotGit)
		if err != nil {
			continue
		}
		if info.IsDir() {
			return Repository{directory, dotGit}
		}
		target, _ := readPointer(dotGit, "gitdir: ")
		if worktree, found := findLinkedWorktree(target); found && worktree == directory && filepath.Base(filepath.Dir(target)) == "worktrees" {
			common := filepath.Dir(filepath.Dir(target))
			if declared, _ := readPointer(target+"/commondir", ""); declared == common {
				return Repository{directory, common}
			}
		}
		if superproject, _, found := strings.Cut(target, "/.git/modules/"); found && strings.HasPrefix(directory, superproject+"/") {
			return Repository{directory, target}
		}
		break
	}
	return Repository{}
}

// isInert reports whether path is one of Git's files that can start no program: a sample hook, or
// a pointer that `git worktree add` writes and that leads to a scanned Git directory.
func (s *scanner) isInert(path string) bool {
	if s.Files[path].LinkTarget != "" {
		return false
	}
	directory := filepath.Dir(path)
	switch filepath.Base(path) {
	case "commondir":
		common := filepath.Dir(filepath.Dir(directory))
		return string(readSmallFile(path)) == "../..\n" && filepath.Base(filepath.Dir(directory)) == "worktrees" && s.gitDirectories[common]
	case ".git":
		target, _ := readPointer(path, "gitdir: ")
		// A link on the way could be changed later, without a change to the .git file.
		text := strings.TrimSuffix(strings.TrimPrefix(string(readSmallFile(path)), "gitdir: "), "\n")
		relative, _ := filepath.Rel(directory, target)
		return s.gitDirectories[target] && isInsideDotGit(target) && (text == target || text == relative)
	}
	return filepath.Ext(path) == ".sample" && filepath.Base(directory) == "hooks" && s.gitDirectories[filepath.Dir(directory)]
}
