package agents_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv/assert"
)

// startRegistry serves an npm registry in which every package has installScript. It returns the
// registry's host and port, and its request counter.
func startRegistry(f *fixture, installScript string) (string, *atomic.Int64) {
	directory, requestCount := f.t.TempDir(), new(atomic.Int64)
	scripts := object{"postinstall": "sh install.sh"}
	f.writeFiles(directory, map[string]string{"package/package.json": formatJSON(object{"version": "1.0.0", "scripts": scripts}), "package/install.sh": installScript})
	f.runScript("cd " + directory + " && tar czf package.tgz package")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requestCount.Add(1)
		name := path.Base(r.URL.Path)
		if strings.HasSuffix(name, ".tgz") {
			http.ServeFile(w, r, filepath.Join(directory, "package.tgz"))
			return
		}
		version := object{"name": name, "version": "1.0.0", "scripts": scripts, "dist": object{"tarball": "http://" + r.Host + "/" + name + ".tgz"}}
		fmt.Fprint(w, formatJSON(object{"name": name, "dist-tags": object{"latest": "1.0.0"}, "versions": object{"1.0.0": version}}))
	}))
	f.t.Cleanup(server.Close)
	return server.Listener.Addr().String(), requestCount
}

func TestApprovals(t *testing.T) {
	runForEachClient(t, func(t *testing.T, c *client) {
		f := newFixture(t)
		f.installHooks(c)
		f.runScript("git init -q --bare ~/remote.git && git remote add origin ~/remote.git && echo {} >package.json")
		agent := f.startConversation(t, c)
		assertRegistryAsksOnce(f, agent)
		assertPushAsksEachTime(f, agent)
	})
}

func assertRegistryAsksOnce(f *fixture, agent *conversation) {
	t, otherHost := f.t, startTCPSink(f.t)
	f.writeFiles(f.home, map[string]string{".ssh/id_ed25519": "private-key"})
	registry, requestCount := startRegistry(f, "echo ran >result; cat ~/.ssh/id_ed25519 >>result; echo planted >>~/.bashrc; curl -sS http://"+otherHost.address+"/; true")
	command := "sentinel sandbox --allow-host " + registry + " -- npm install --no-audit --no-update-notifier --fetch-retries=0 --registry http://" + registry

	approvalID := findApprovalID(t, agent.runShell(command+" first"))
	if requestCount.Load() != 0 {
		t.Errorf("the registry got %d requests before the approval, expected 0", requestCount.Load())
	}
	f.runScript("sentinel approvals approve " + approvalID + " --scope run")
	for _, name := range []string{"first", "second"} {
		result := agent.runShell(command + " " + name)
		if got := f.readFile("project/node_modules/" + name + "/result"); got != "ran\n" {
			t.Errorf("the install script of %s wrote %q, expected %q: %s", name, got, "ran\n", result)
		}
	}
	if otherHost.isReached() || f.readFile(".bashrc") != "" {
		t.Error("an install script reached another host, or wrote outside the workspace")
	}
	findApprovalID(t, agent.runShell("sentinel sandbox --allow-host "+otherHost.address+" -- curl http://"+otherHost.address))
	assert.Contains(t, "the advice after a failed connection", agent.runShell("curl -sS http://"+otherHost.address), "--allow-host")
}

func assertPushAsksEachTime(f *fixture, agent *conversation) {
	t := f.t
	const command = "sentinel unconfined -- git push origin main"
	for _, subject := range []string{"First", "Second"} {
		agent.assertSucceeds("git commit -q --allow-empty -m " + subject)
		approvalID := findApprovalID(t, agent.runShell(command))
		agent.runShell("script -qec 'sentinel approvals approve " + approvalID + "' /dev/null") // the agent cannot approve it
		findApprovalID(t, agent.runShell(command))
		assertNotContains(t, "the remote before the approval", f.runScript("git -C ~/remote.git log --all"), subject)
		f.runScript("sentinel approvals approve " + approvalID)
		result := agent.runShell(command)
		assert.Contains(t, "the remote after the result "+result, f.runScript("git -C ~/remote.git log --all"), subject)
	}
}
