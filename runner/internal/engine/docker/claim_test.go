package docker

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func TestPruneSparesAMountedClaim(t *testing.T) {
	t.Parallel()
	f := on(t, testhost.Start(t))
	f.Must(f.Engine.PutClaim(f.Ctx, f.RunID, "gpus"))
	f.docker("volume", "rm", claimName(f.RunID))

	member := f.Script(enginetest.Idle)
	member.Claim, member.Security.ReadOnlyRoot = "gpus", true
	member.Mounts = []engine.Mount{{Path: "/fast", Volume: &engine.Volume{Name: "fast", Memory: true}}}
	holder := withHolder(&member)
	holder.Claim = "gpus"
	f.Launch(holder)
	f.Launch(member)
	f.docker("system", "prune", "--force", "--volumes")
	f.Equal("the claim", f.Claim(f.RunID), engine.Claim{Run: f.RunID, Content: "gpus"})
	wantError(t, f.Engine.DropClaim(f.Ctx, f.RunID), "still mounts")
	wantError(t, f.Engine.PutClaim(f.Ctx, f.RunID, "other"), "still mounts")
	f.Must(f.Engine.RemoveRun(f.Ctx, f.RunID))
	f.Equal("leftovers", f.leftovers(), "")
}

func TestIdleCountsFromTheLastChange(t *testing.T) {
	f := onShared(t)
	f.Must(f.Engine.PutClaim(f.Ctx, f.RunID, "gpus"))
	c := f.Script(enginetest.Idle)
	f.Launch(c)
	for _, step := range []string{"kill", "rm"} {
		before := time.Now()
		f.docker(step, c.ID.Name())
		var idle time.Duration
		f.Until("an idle claim", func() bool { idle = f.Claim(f.RunID).Idle; return idle > 0 })
		f.Until("a claim that grows older", func() bool { return f.Claim(f.RunID).Idle > idle+time.Second })
		if idle = f.Claim(f.RunID).Idle; idle > time.Since(before) {
			t.Errorf("idle for %s, which is since before `docker %s`", idle, step)
		}
	}
}

func TestOwnIDs(t *testing.T) {
	f := enginetest.Fixture{T: t}
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	hostMounts := "1 2 0:3 / /var/lib/docker/containers/" + a + "/mounts/shm rw - tmpfs shm rw\n"
	f.Equal("on the daemon's machine", ownIDs("0::/user.slice\n", hostMounts, "box"), []string(nil))
	f.Equal("nested", ownIDs("3:cpu:/docker/"+a+"/docker/"+b+"\n", "", "box"), []string{b, a})
	f.Equal("under systemd", ownIDs("0::/system.slice/docker-"+a+".scope\n", "", "box"), []string{a})
	f.Equal("in a cgroup namespace", ownIDs("0::/\n", "1 2 8:1 /d/containers/"+a+"/hostname /etc/hostname rw - ext4 /dev/sda rw\n", "box"), []string{a})
	f.Equal("by host name", ownIDs("0::/\n", "", a[:12]), []string{a[:12]})
}

func TestOwnContainer(t *testing.T) {
	const socket = "TFRUN_TEST_OWN_SOCKET"
	if host := os.Getenv(socket); host != "" {
		own, err := open(t, Endpoint{Host: host}, "").OwnContainer(t.Context())
		t.Logf("\nown=%s\n%v", own, err)
		return
	}
	f := onShared(t)
	binary, err := os.Executable()
	f.Must(err)
	c := f.Script(enginetest.Idle)
	c.Mounts = []engine.Mount{{Path: "/test", HostPath: binary}, {Path: "/docker.sock", HostPath: strings.TrimPrefix(f.host.DockerHost(), "unix://")}}
	for _, dir := range []string{"/lib", "/lib64", "/usr/lib"} { // the test binary may need the C library
		if _, err := os.Stat(dir); err == nil {
			c.Mounts = append(c.Mounts, engine.Mount{Path: dir, HostPath: dir, ReadOnly: true})
		}
	}
	f.Launch(c)
	output := f.docker("exec", "--env", socket+"=unix:///docker.sock", c.ID.Name(), "/test", "-test.v", "-test.run=^"+t.Name()+"$")
	_, own, _ := strings.Cut(output, "own=")
	own, _, _ = strings.Cut(own, "\n")
	if !strings.HasPrefix(own, f.inspect(c, "{{.Id}}")) {
		t.Fatal(output)
	}
	for _, step := range [][]string{{"inspect"}, {"restart", "--time=0"}, {"rm", "--force"}} {
		f.docker(append(step, c.ID.Name())...)
		runs, err := f.Engine.StillRuns(f.Ctx, own)
		f.Must(err)
		f.Equal("StillRuns after "+step[0], runs, step[0] == "inspect")
	}
}
