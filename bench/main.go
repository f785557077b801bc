// Command bench benchmarks Sentinel against comparable software, and prints tables of ratios.
//
//	go run . [-rounds N] [-duration D] [-only TEXT] [-envoy-ratelimit FILE] [-baseline FILE] [-cpuprofile FILE] [suite ...]
//
// With no suite argument, it runs every suite. It starts the required servers.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A suite prints one or more tables.
type suite struct {
	name string
	run  func(*bench) error
}

var suites = []suite{
	{"redis", runRedisSuite},
	{"cluster", runClusterSuite},
	{"memory", runMemorySuite},
	{"middleware", runMiddlewareSuite},
	{"console", runConsoleSuite},
	{"frontends", runFrontendSuite},
	{"metering", runMeteringSuite},
	{"envoy", runEnvoySuite},
	{"gateway", runGatewaySuite},
	{"scale", runScaleSuite},
	{"stdio", runStdioSuite},
	{"postgres", runPostgresSuite},
	{"replicas", runReplicasSuite},
	{"audit", runAuditSuite},
	{"replay", runReplaySuite},
	{"startup", runStartupSuite},
	{"hooks", runHooksSuite},
	{"resident", runResidentSuite},
}

// roles are the servers that this program can run as a subprocess; see [startRole].
var roles = map[string]role{
	"delay":        serveDelay,
	"echo":         serveEcho,
	"empty-grpc":   serveEmptyGRPC,
	"metered-grpc": serveMeteredGRPC,
	"passthrough":  servePassthrough,
	"ok":           serveOK,
	"sdk":          serveSDK,
}

// stdioRoles are the stdio servers, selected by the first command-line argument.
var stdioRoles = map[string]func(args []string) error{
	"stdio-echo": serveStdioEcho,
	"stdio-sdk":  serveStdioSDK,
}

// bench contains the settings of one benchmark run.
type bench struct {
	ctx           context.Context // cancelled on SIGINT or SIGTERM
	rounds        int
	duration      time.Duration
	only          string
	envoyPeerPath string
	baselinePath  string
}

func main() {
	if err := runBenchmarks(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runBenchmarks() error {
	if len(os.Args) > 1 && stdioRoles[os.Args[1]] != nil {
		return stdioRoles[os.Args[1]](os.Args[2:])
	}
	if name := os.Getenv(roleVariable); name != "" {
		return serveRole(roles[name])
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := &bench{ctx: ctx}
	flag.IntVar(&b.rounds, "rounds", 5, "number of rounds; each result is their median")
	flag.DurationVar(&b.duration, "duration", 500*time.Millisecond, "duration of one round of one implementation")
	flag.StringVar(&b.only, "only", "", "measure only the rows whose name contains this text")
	flag.StringVar(&b.envoyPeerPath, "envoy-ratelimit", "", "path of a binary of envoyproxy/ratelimit, which the envoy suite requires")
	flag.StringVar(&b.baselinePath, "baseline", "", "path of the sentinel binary whose version command the hooks suite compares with (default: the one under test)")
	profile := flag.String("cpuprofile", "", "write a CPU profile of this process to this file")
	flag.Parse()
	if b.rounds < 1 || b.duration <= 0 {
		return fmt.Errorf("-rounds and -duration must be positive")
	}
	chosen, err := selectSuites(flag.Args())
	if err != nil {
		return err
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s, %s/%s, %d cores. Medians of %d alternating rounds of %s.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), b.rounds, b.duration)
	for _, s := range chosen {
		if err := s.run(b); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func selectSuites(requested []string) ([]suite, error) {
	if len(requested) == 0 {
		return suites, nil
	}
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	var chosen []suite
	for _, name := range requested {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("no suite is named %q; give flags first, then any of %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, suites[i])
	}
	return chosen, nil
}

// isRowSelected reports whether the row name matches the -only filter.
func (b *bench) isRowSelected(row string) bool { return strings.Contains(row, b.only) }
