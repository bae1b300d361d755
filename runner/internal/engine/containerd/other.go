//go:build !linux

package containerd

import (
	"errors"
	"fmt"
	"os"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

var errLinuxOnly = errors.New("the containerd engine works only on Linux; use --engine docker, or --engine process")

// Open fails on this system.
func Open(Endpoint, string) (engine.Engine, error) { return nil, errLinuxOnly }

// RunHelper fails on this system.
func RunHelper([]string) int {
	fmt.Fprintln(os.Stderr, errLinuxOnly)
	return 2
}
