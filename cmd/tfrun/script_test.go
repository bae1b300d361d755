package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tfrun": main})
}

// TestScripts runs testdata/*.txtar on the process engine. Each script starts
// with hello.yaml, and must wait for the runs that it starts.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": cmdExits, "json": cmdJSON, "capture": cmdCapture,
		},
		Setup: func(env *testscript.Env) error {
			env.Setenv("TFRUN_STATE_DIR", filepath.Join(env.WorkDir, "state"))
			env.Setenv("TFRUN_CLAIMS_DIR", filepath.Join(env.WorkDir, "claims"))
			env.Setenv("TFRUN_ENGINE", "process")
			// The machine's own engines stay out of reach.
			env.Setenv("DOCKER_HOST", "unix://"+filepath.Join(env.WorkDir, "no-docker.sock"))
			env.Setenv("CONTAINERD_ADDRESS", filepath.Join(env.WorkDir, "no-containerd.sock"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			hello, err := os.ReadFile("testdata/hello.yaml")
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(env.WorkDir, "hello.yaml"), hello, 0o644)
		},
	})
}

// cmdExits is `exits CODE PROGRAM ARG...`: exec, with an exact exit code.
func cmdExits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARG...")
	}
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// cmdJSON is `json PATH=VALUE...`: stdout is one JSON value, and has those. A path is like items.0.kind.
func cmdJSON(ts *testscript.TestScript, negated bool, args []string) {
	if negated {
		ts.Fatalf("usage: json PATH=VALUE...")
	}
	var root any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &root))
	for _, arg := range args {
		path, want, _ := strings.Cut(arg, "=")
		value := root
		for step := range strings.SplitSeq(path, ".") {
			value = child(value, step)
		}
		if got := fmt.Sprint(value); got != want {
			ts.Fatalf("%s is %s, want %s", path, got, want)
		}
	}
}

func child(value any, step string) any {
	if list, ok := value.([]any); ok {
		if i, err := strconv.Atoi(step); err == nil && i < len(list) {
			return list[i]
		}
	}
	fields, _ := value.(map[string]any)
	return fields[step]
}

// cmdCapture is `capture NAME`: it sets a variable to stdout, as $(...) would.
func cmdCapture(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 1 {
		ts.Fatalf("usage: capture NAME")
	}
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}
