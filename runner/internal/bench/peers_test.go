package bench

import (
	"encoding/json"
	"fmt"
	"os/exec"

	"golang.org/x/sync/errgroup"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// compose gives the command line for a project of so many replicas of one command.
func (r *rig) compose(replicas int, hostNetwork bool, command ...string) func(args ...string) *exec.Cmd {
	program, err := exec.LookPath("docker-compose")
	if err != nil {
		r.Fatal("docker-compose is not on the PATH; conda-forge has it")
	}
	service := map[string]any{"image": testhost.Busybox, "command": command, "scale": replicas}
	if hostNetwork {
		service["network_mode"] = "host"
	}
	text, err := json.Marshal(map[string]any{"services": map[string]any{"worker": service}})
	r.must(err)
	file := r.write(fmt.Sprintf("compose-%d-%t.yaml", replicas, hostNetwork), string(text))
	return func(args ...string) *exec.Cmd {
		return r.command(program, append([]string{"--project-name", "peer", "--file", file}, args...)...)
	}
}

// floor takes so many containers through their life with bare API calls, and does nothing else.
func (r *rig) floor(replicas int, hostNetwork bool) {
	// With more at once, Docker loses count of the network's containers, and can't remove it.
	const atOnce = 16
	call := r.docker.Request
	network := "host"
	if !hostNetwork {
		network = "floor"
		r.must(call("POST", "/networks/create", map[string]any{"Name": network, "CheckDuplicate": true}))
		defer func() { r.must(call("DELETE", "/networks/"+network, nil)) }()
	}
	var lives errgroup.Group
	lives.SetLimit(atOnce)
	for i := range replicas {
		lives.Go(func() error {
			name := fmt.Sprint("floor-", i)
			err := call("POST", "/containers/create?name="+name, map[string]any{
				"Image": testhost.Busybox, "Cmd": []string{"true"}, "HostConfig": map[string]any{"NetworkMode": network},
			})
			for _, step := range [][2]string{{"POST", "/start"}, {"POST", "/wait"}, {"DELETE", ""}} {
				if err == nil {
					err = call(step[0], "/containers/"+name+step[1], nil)
				}
			}
			return err
		})
	}
	r.must(lives.Wait())
}
