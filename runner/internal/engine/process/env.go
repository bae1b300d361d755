package process

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

const (
	markerName  = "TFRUN_CONTAINER"
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// placeInJob matches the variables that tell a program its place in a job.
// Inherited, they would describe some other job.
var placeInJob = regexp.MustCompile(`^(TF_CONFIG|(LOCAL_|GROUP_|NODE_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)|` +
	`WORKER_(ADDRS|PORT)|COORDINATOR_(ADDRESS|PORT)|NUM_PROCESSES|PROCESS_ID|JOB_COMPLETION_INDEX|` +
	`(PET|TORCHELASTIC|DMLC)_.*|PADDLE_(MASTER|NNODES|JOB_ID|SERVER_NUM|TRAINER_NUM))$`)

// environment lays a container's own variables over the inherited ones.
func environment(inherited, own []string, c engine.Container, cfg config) []string {
	values := map[string]string{"PATH": defaultPath}
	set := func(entries ...string) {
		for _, entry := range entries {
			if name, value, ok := strings.Cut(entry, "="); ok {
				values[name] = value
			}
		}
	}
	set(inherited...)
	maps.DeleteFunc(values, func(name, _ string) bool { return placeInJob.MatchString(name) })
	set("HOSTNAME="+c.Pod.Hostname, "PWD="+cfg.WorkDir)
	set(own...)

	gpus := strings.Join(c.GPUs, ",")
	set("CUDA_VISIBLE_DEVICES="+gpus, "NVIDIA_VISIBLE_DEVICES="+gpus, cfg.Marker)
	if gpus == "" {
		set("NVIDIA_VISIBLE_DEVICES=void")
	}

	var env []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env
}

// lookPath finds a program as a shell would with that environment and directory.
func lookPath(name string, env []string, workDir string) (string, error) {
	if strings.Contains(name, "/") {
		return exec.LookPath(absolute(workDir, name))
	}
	for _, entry := range env {
		list, ok := strings.CutPrefix(entry, "PATH=")
		if !ok {
			continue
		}
		for _, dir := range filepath.SplitList(list) {
			if path, err := exec.LookPath(filepath.Join(absolute(workDir, dir), name)); err == nil {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("%q: %w (the process engine runs this machine's programs, not the image's)", name, exec.ErrNotFound)
}
