package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const (
	wrapperArgument = "__sandbox-run"
	// wrapperVariable carries Spec.ExtraEnv, which may hold secrets that arguments would expose.
	wrapperVariable = "SENTINEL_SANDBOX_ENV"
)

// WrapCommand returns the arguments and the environment of a process that runs argv confined, for a
// caller that manages the process itself. Each such process gets its own state directory under
// spec.StateDirectory, and removes it unless it holds quarantined files.
func WrapCommand(spec Spec, argv []string) (wrappedArgv, env []string, err error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	variables, err := json.Marshal([][]string{spec.Env, spec.ExtraEnv})
	if err != nil {
		return nil, nil, err
	}
	spec.Env, spec.ExtraEnv = nil, nil
	encodedSpec, err := json.Marshal(spec)
	return append([]string{executable, wrapperArgument, string(encodedSpec)}, argv...), []string{wrapperVariable + "=" + string(variables)}, err
}

func runWrapped(encodedSpec string, argv []string) (Result, error) {
	var spec Spec
	variables := [2]*[]string{&spec.Env, &spec.ExtraEnv}
	if errors.Join(json.Unmarshal([]byte(encodedSpec), &spec), json.NewDecoder(strings.NewReader(os.Getenv(wrapperVariable))).Decode(&variables)) != nil {
		return Result{}, errors.New(wrapperArgument + " is for the sandbox's internal use")
	}
	stdio := Stdio{os.Stdin, os.Stdout, os.Stderr}
	if IsConfined() {
		return Run(context.Background(), spec, argv, stdio)
	}
	err := os.MkdirAll(spec.StateDirectory, 0o700)
	if err == nil {
		spec.StateDirectory, err = os.MkdirTemp(spec.StateDirectory, "")
	}
	if err != nil {
		return Result{}, fmt.Errorf("cannot create the sandbox's state directory: %w", err)
	}
	result, err := Run(context.Background(), spec, argv, stdio)
	if _, statErr := os.Stat(filepath.Join(spec.StateDirectory, "quarantine")); statErr != nil {
		_ = os.RemoveAll(spec.StateDirectory) // what remains is only temporary files
	}
	result.printForOperator(os.Stderr)
	return Result{ExitCode: result.ExitCode}, err
}

// printForOperator reports what was blocked in the terms of a tool server's configuration.
func (r Result) printForOperator(output io.Writer) {
	if len(r.BlockedHosts) > 0 {
		fmt.Fprintf(output, "sentinel: the sandbox blocked %s; see sandbox.allow_hosts\n", strings.Join(r.BlockedHosts, ", "))
	}
	if r.ReplacedPath != "" {
		fmt.Fprintf(output, "sentinel: the sandbox ended the server, because the protected file %q was replaced\n", r.ReplacedPath)
	}
	if r.RecreatedPath != "" {
		fmt.Fprintf(output, "sentinel: the sandbox ended the server, because the protected file %q was written again after its quarantine\n", r.RecreatedPath)
	}
	for _, file := range r.Quarantined {
		fmt.Fprintf(output, "sentinel: the sandbox quarantined %q as %q\n", file.Path, file.Destination)
	}
}
