//go:build unix

package protect

import (
	"bytes"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// inertVariables name no program, file or URL. They include those that `git init` and `git clone` write.
var inertVariables = []string{
	"core.bare", "core.filemode", "core.ignorecase", "core.logallrefupdates", "core.precomposeunicode", "core.repositoryformatversion",
	"core.symlinks", "extensions.objectformat", "extensions.refstorage", "remote.fetch", "remote.gh-resolved", "remote.partialclonefilter",
	"remote.promisor", "remote.tagopt", "user.email", "user.name",
}

func (e configEntry) isInert() bool {
	if e.section == "branch" {
		return !e.selectsRemote() || !strings.ContainsAny(e.value, "/:")
	}
	return slices.Contains(inertVariables, e.section+"."+e.name)
}

func (e configEntry) selectsRemote() bool {
	return e.section == "branch" && strings.HasSuffix(e.name, "remote")
}

func (e configEntry) isRemoteURL() bool { return e.section == "remote" && e.name == "url" }

// parseRemoteHost returns the HOST or HOST:PORT of a remote's URL, or "" if that has a credential or
// an unusual form.
func parseRemoteHost(text string) string {
	if rest, isSCP := strings.CutPrefix(text, "git@"); isSCP {
		text = "ssh://git@" + strings.Replace(rest, ":", "/", 1)
	}
	address, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"http", "https", "ssh"}, address.Scheme) || (address.User != nil && address.User.String() != "git") {
		return ""
	}
	return address.Host
}

// isInertConfig reports whether content, a new repository's configuration, has only inert variables and
// remotes that the command could reach anyway.
func (q *Quarantine) isInertConfig(content []byte) bool {
	// Git itself writes none of these characters, on which another parser could disagree with it.
	if content == nil || len(content) > maxFileBytes || bytes.ContainsAny(content, "\\\r\x00") {
		return false
	}
	return !slices.ContainsFunc(parseGitConfig(string(content)), func(entry configEntry) bool {
		if !entry.isRemoteURL() {
			return !entry.isInert()
		}
		path := strings.TrimSuffix(entry.value, "/.")
		isLocal := path == filepath.Clean(path) && q.Baseline.isInsideRoots(path+"/.git")
		return !isLocal && !slices.Contains(q.AllowedHosts, parseRemoteHost(entry.value))
	})
}

// hasOnlyInertChanges reports whether two versions of a configuration file differ only in inert
// variables, and in new remotes on an existing remote's host that Git uses only when they are named.
func hasOnlyInertChanges(before, after []byte) bool {
	oldEntries, newEntries := parseGitConfig(string(before)), parseGitConfig(string(after))
	hosts, excludedNames := map[string]bool{}, map[string]bool{"origin": true}
	for _, entry := range oldEntries {
		if entry.isRemoteURL() {
			hosts[parseRemoteHost(entry.value)], excludedNames[entry.subsection] = true, true
		}
	}
	delete(hosts, "")
	for _, entry := range newEntries {
		if entry.selectsRemote() || entry.name == "pushdefault" {
			excludedNames[entry.value] = true
		}
	}
	newEntries = slices.DeleteFunc(newEntries, func(entry configEntry) bool {
		return entry.isInert() || (entry.isRemoteURL() && !excludedNames[entry.subsection] && hosts[parseRemoteHost(entry.value)])
	})
	return len(after) <= maxFileBytes && slices.Equal(slices.DeleteFunc(oldEntries, configEntry.isInert), newEntries)
}
