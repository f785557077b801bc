package sandbox

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// serveDirectory serves directory on the host's loopback, and returns the address.
func serveDirectory(t *testing.T, directory string) string {
	server := httptest.NewServer(http.FileServer(http.Dir(directory)))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestProxyAllowsOnlyListedHosts(t *testing.T) {
	f := newFixture(t)
	var blockedRequests atomic.Int64
	blocked := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { blockedRequests.Add(1) }))
	defer blocked.Close()
	handler := http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(response, "allowed") })
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	plainURL := strings.Replace(plain.URL, "127.0.0.1", "localhost", 1)
	f.AllowedHosts = []string{strings.TrimPrefix(plainURL, "http://"), secure.Listener.Addr().String()}
	result := f.requireSuccess(fmt.Sprintf(`
		for url in %s %s; do
			test "$(curl -sSk $url) $(curl -sSk --noproxy '' $url)" = "allowed allowed"
		done
		url=%s
		denied "curl -sS $url"; denied "curl -sS --noproxy '' --proxytunnel $url"
		curl -sS --noproxy '' $url | grep -e --allow-host
		denied 'touch ~/outside'`, plainURL, secure.URL, blocked.URL))
	address := blocked.Listener.Addr().String()
	if !slices.Equal(result.BlockedHosts, []string{address}) || blockedRequests.Load() != 0 {
		t.Errorf("blocked hosts = %q, requests = %d, expected %s and none", result.BlockedHosts, blockedRequests.Load(), address)
	}
	if notice := result.FormatNotice(); !strings.Contains(notice, "sentinel sandbox --allow-host "+address+" -- ") {
		t.Errorf("notice = %q, expected the command that allows %s", notice, address)
	}
}

func TestToolchainGit(t *testing.T) {
	f := newFixture(t)
	f.runOnHost(`git init -q ~/origin; cd ~/origin; touch file; git add file; git commit -qm first; git update-server-info`)
	f.AllowedHosts = []string{serveDirectory(t, f.Home+"/origin/.git")}
	f.requireSuccess(`no_proxy= NO_PROXY= git clone -q http://` + f.AllowedHosts[0] + ` /tmp/clone; test -e /tmp/clone/file`)
}

func TestToolchainGo(t *testing.T) {
	f := newFixture(t)
	f.addProgram("go")
	f.runOnHost(`mkdir ~/registry; cd ~/registry
		for name in old new; do
			mkdir -p example.com/$name@v1.0.0 example.com/$name/@v
			echo "module example.com/$name" | tee example.com/$name@v1.0.0/go.mod >example.com/$name/@v/v1.0.0.mod
			echo '{"Version":"v1.0.0"}' >example.com/$name/@v/v1.0.0.info
			python3 -c "import zipfile; zipfile.ZipFile('example.com/$name/@v/v1.0.0.zip', 'w').write('example.com/$name@v1.0.0/go.mod')"
		done`)
	address := serveDirectory(t, f.Home+"/registry")
	f.Env = append(f.Env, "GOPROXY=http://"+address, "GOSUMDB=off")
	f.runOnHost(`go telemetry off; go mod download example.com/old@v1.0.0`)
	defer func() { features.overlays = true }()
	for _, features.overlays = range []bool{true, false} {
		f.CacheDirectory += "-new"
		f.requireSuccess(`go mod download example.com/old@v1.0.0; denied 'go mod download example.com/new@v1.0.0'`)
		f.AllowedHosts = []string{address}
		f.requireSuccess(`go mod download example.com/new@v1.0.0`)
		f.AllowedHosts = nil
		f.requireSuccess(`go mod download example.com/new@v1.0.0`)
		f.runOnHost(`test ! -e ~/go/pkg/mod/example.com/new@v1.0.0`)
	}
}

func TestToolchainNpm(t *testing.T) {
	f := newFixture(t)
	f.addProgram("npm")
	f.runOnHost(`mkdir -p ~/registry/package; cd ~/registry; echo {} >~/project/package.json
		echo '{"name":"x","version":"1.0.0","scripts":{"install":"touch ran $HOME/outside || true"}}' >package/package.json; tar czf x.tgz package`)
	f.AllowedHosts = []string{serveDirectory(t, f.Home+"/registry")}
	f.requireSuccess(`no_proxy= NO_PROXY= npm install --no-audit --no-update-notifier http://` + f.AllowedHosts[0] + `/x.tgz`)
	f.runOnHost(`test -e node_modules/x/ran -a ! -e ~/outside -a ! -e ~/.npm`)
}

func TestToolchainPip(t *testing.T) {
	f := newFixture(t)
	f.addProgram("pip")
	f.runOnHost(`mkdir -p ~/registry/x-1.dist-info; cd ~/registry; touch x.py x-1.dist-info/RECORD
		printf 'Metadata-Version: 2.1\nName: x\nVersion: 1\n' >x-1.dist-info/METADATA
		printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >x-1.dist-info/WHEEL
		python3 -m zipfile -c x-1-py3-none-any.whl x.py x-1.dist-info`)
	f.AllowedHosts = []string{serveDirectory(t, f.Home+"/registry")}
	f.requireSuccess(`no_proxy= NO_PROXY= pip install --disable-pip-version-check --no-index --target .venv http://` + f.AllowedHosts[0] +
		`/x-1-py3-none-any.whl; test -e .venv/x.py`)
}
