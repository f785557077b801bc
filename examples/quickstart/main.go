// Quickstart runs Sentinel in front of an example shop API, with an empty store, and prints example
// commands. Run it from the repository root:
//
//	go run ./examples/quickstart
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"text/template"
)

var (
	//go:embed sentinel.yaml
	settings string
	//go:embed policy.yaml
	policy []byte
	//go:embed commands.txt
	commands string
)

// demo contains the template data for commands.txt.
type demo struct {
	dir, adminToken string
	Binary, DataDir string
	Gateway, Proxy  string
	Token, JWT      string
}

func main() {
	if err := runQuickstart(); err != nil {
		log.Fatal(err)
	}
}

func runQuickstart() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "sentinel-quickstart")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	application := httptest.NewServer(newShopHandler())
	defer application.Close()

	d := &demo{dir: dir, adminToken: rand.Text(), Binary: filepath.Join(dir, "bin", "sentinel"), DataDir: filepath.Join(dir, "data")}
	if err := d.prepareEnvironment(ctx, application.URL); err != nil {
		return err
	}
	server := d.newSentinelCommand(ctx, "serve", "--port", "0")
	server.Cancel = func() error { return server.Process.Signal(os.Interrupt) }
	banner, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	if d.readBanner(banner) {
		err = template.Must(template.New("").Parse(commands)).Execute(os.Stdout, d)
	}
	err = errors.Join(err, server.Wait())
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// prepareEnvironment builds Sentinel, writes its configuration files and generates the tokens.
func (d *demo) prepareEnvironment(ctx context.Context, application string) error {
	fmt.Println("Building Sentinel...")
	build := exec.CommandContext(ctx, "go", "build", "-o", filepath.Dir(d.Binary)+"/", "github.com/sentinel/sentinel/cmd/sentinel")
	build.Stderr = os.Stderr
	configText := strings.NewReplacer("http://127.0.0.1:3000", application, "127.0.0.1:8080", "127.0.0.1:0").Replace(settings)
	err := errors.Join(build.Run(),
		os.WriteFile(filepath.Join(d.dir, "sentinel.yaml"), []byte(configText), 0o600),
		os.WriteFile(filepath.Join(d.dir, "policy.yaml"), policy, 0o600))
	if err != nil {
		return err
	}
	token, tokenErr := d.newSentinelCommand(ctx, "token").Output()
	jwt, jwtErr := d.newSentinelCommand(ctx, "token", "--jwt", "acme").Output()
	d.Token, d.JWT = strings.TrimSpace(string(token)), strings.TrimSpace(string(jwt))
	return errors.Join(tokenErr, jwtErr)
}

func (d *demo) newSentinelCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.Binary, append(args, "--data-dir", d.DataDir)...)
	cmd.Dir, cmd.Stderr = d.dir, os.Stderr
	// Without a terminal, `sentinel token` requires the admin token.
	cmd.Env = append(cmd.Environ(), "SENTINEL_ADMIN_TOKEN="+d.adminToken)
	return cmd
}

// readBanner parses the listen addresses from banner, and reports whether Sentinel started.
func (d *demo) readBanner(banner io.Reader) bool {
	for lines := bufio.NewScanner(banner); lines.Scan(); {
		switch words := strings.Fields(lines.Text()); {
		case len(words) == 0:
		case words[0] == "Sentinel":
			d.Gateway = words[len(words)-1]
		case words[0] == "Proxy":
			d.Proxy = words[1]
			return true
		}
	}
	return false
}
