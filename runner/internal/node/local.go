package node

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/scheduler"
)

// Local describes the engine's machine as the node "local". GPUs are looked for
// only if they are wanted, so a broken driver stops no other job.
func Local(ctx context.Context, info engine.Info, wantGPUs bool) (scheduler.Node, error) {
	local := scheduler.Node{
		Name:     "local",
		Machine:  info.Machine,
		Capacity: scheduler.Resources{scheduler.CPU: int64(info.CPUs) * 1000, scheduler.Memory: info.MemoryBytes},
	}
	if !wantGPUs || info.Machine != "" {
		return local, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader,nounits").CombinedOutput()
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return local, fmt.Errorf("nvidia-smi failed (%w): %s", err, strings.TrimSpace(string(out)))
	}
	local.GPUs = strings.Fields(string(out))
	local.Capacity[scheduler.GPU] = int64(len(local.GPUs))
	return local, nil
}
