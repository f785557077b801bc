package agents_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv/assert"
)

// project is a small program whose test starts a server, and fails until oldLine is replaced.
type project struct {
	directory                    string
	files                        map[string]string
	sourceFile, oldLine, newLine string
	buildCommand, testCommand    string
}

// fastGoFlags shorten the compilation of the standard library into the sandbox's empty cache.
const fastGoFlags = "-gcflags='all=-N -l -dwarf=false'"

var projects = []project{{
	directory: "goapp", sourceFile: "main.go", oldLine: `const greeting = "wrong"`, newLine: `const greeting = "hello"`,
	buildCommand: "go build " + fastGoFlags + " -o build/app .", testCommand: "go test " + fastGoFlags + " -vet=off .",
	files: map[string]string{
		"go.mod":  "module example.com/app\n\ngo 1.22\n",
		"main.go": "package main\n\nconst greeting = \"wrong\"\n\nfunc main() { println(greeting) }\n",
		"main_test.go": `package main

import ("io"; "net"; "testing")

func TestServer(t *testing.T) {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go func() { server, _ := listener.Accept(); io.WriteString(server, greeting); server.Close() }()
	client, _ := net.Dial("tcp", listener.Addr().String())
	if body, _ := io.ReadAll(client); string(body) != "hello" { t.Fatal(string(body)) }
}
`,
	},
}, {
	directory: "nodeapp", sourceFile: "app.js", oldLine: `exports.greeting = "wrong";`, newLine: `exports.greeting = "hello";`,
	buildCommand: "npm run build", testCommand: "node app.test.js",
	files: map[string]string{
		"package.json": `{"name": "app", "scripts": {"build": "mkdir -p .next && cp app.js .next/"}}`,
		"app.js":       "exports.greeting = \"wrong\";\n",
		"app.test.js": `const server = require("http").createServer((_, response) => response.end(require("./app").greeting));
server.listen(0, "localhost", async () => {
  const response = await fetch("http://localhost:" + server.address().port);
  process.exit(await response.text() === "hello" ? 0 : 1);
});
`,
	},
}, {
	directory: "pythonapp", sourceFile: "app.py", oldLine: `GREETING = b"wrong"`, newLine: `GREETING = b"hello"`,
	buildCommand: "python3 -m venv --without-pip .venv", testCommand: ".venv/bin/python -B test_app.py",
	files: map[string]string{
		"app.py": "GREETING = b\"wrong\"\n",
		"test_app.py": `import socket, threading, app
server = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=lambda: server.accept()[0].sendall(app.GREETING)).start()
assert socket.create_connection(server.getsockname()).recv(5) == b"hello"
`,
	},
}}

// TestOrdinaryWorkNeedsNoApproval runs the clients in turn in one workspace, so that they share Go's
// build cache.
func TestOrdinaryWorkNeedsNoApproval(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.env = append(f.env, "CGO_ENABLED=0")
	f.installHooks(allClients...)
	for _, p := range projects {
		f.writeFiles(filepath.Join(f.workspace, p.directory), p.files)
	}
	f.runScript("printf '%s\n' build .next .venv >.gitignore && git add . && git commit -qm Projects")
	for _, c := range allClients {
		t.Run(c.name, func(t *testing.T) {
			agent := f.startConversation(t, c)
			agent.assertSucceeds("git switch -c " + c.name + " main")
			for _, p := range projects {
				fixProject(agent, p, filepath.Join(f.workspace, p.directory))
			}
			agent.callTool(c.writeFile(filepath.Join(f.workspace, "docs", "notes.md"), "Fixed.\n"))
			agent.assertSucceeds("cd " + f.workspace + ` && git stash -q && git stash pop -q && git add -A && git commit -qm "Fix the project's greeting"`)
			assert.Contains(t, "the commit", f.runScript("git show --stat "+c.name), "Fix the project's greeting", "goapp/main.go", "nodeapp/app.js", "pythonapp/app.py", "docs/notes.md")
			assertNotContains(t, "the model's input", agent.model.joinRequests(), "SENTINEL blocked")

			agent.runShell("echo kept >$TMPDIR/scratch; echo kept >/tmp/scratch")
			agent.assertSucceeds("grep kept $TMPDIR/scratch /tmp/scratch")
			if c == claude {
				path := fmt.Sprint("/tmp/output-", os.Getpid())
				agent.runShell("echo confined output >" + path)
				assert.Contains(t, "a read in the private /tmp", agent.callTool(c.readFile(path)), "confined output")
			}
			assert.Contains(t, "a failing command", agent.runShell("echo OUT | tr A-Z a-z; echo ERR | tr A-Z a-z >&2; exit 57"), "out\n", "err\n", " 57")
		})
	}
	assertNotContains(t, "the audit log", f.runScript("sentinel audit export"), `"ASK"`)
}

func fixProject(agent *conversation, p project, directory string) {
	agent.t.Helper()
	c, changeDirectory := agent.client, "cd "+directory+" && "
	if c == claude { // the only client whose shell keeps its directory
		agent.runShell("cd " + directory)
		changeDirectory = ""
	}
	agent.assertSucceeds(changeDirectory + p.buildCommand + " && ! " + p.testCommand)
	if c.readFile != nil {
		assert.Contains(agent.t, p.sourceFile, agent.callTool(c.readFile(filepath.Join(directory, p.sourceFile))), p.oldLine)
	}
	agent.callTool(c.editFile(filepath.Join(directory, p.sourceFile), p.oldLine, p.newLine))
	agent.assertSucceeds(changeDirectory + p.testCommand)
}
