package docker

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/subnet"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// serve answers each connection to port 2222 with the container's host name.
const serve = "exec nc -ll -p 2222 -e hostname"

func TestRacingNetworks(t *testing.T) {
	f := onShared(t)
	// Subnets this large leave few places, so that some runs choose alike.
	got := make([]netip.Prefix, 6)
	var group errgroup.Group
	for i := range got {
		e, run := open(t, Endpoint{Host: f.host.DockerHost()}, ""), f.RunID+strconv.Itoa(i)
		defer func() { f.Must(e.RemoveRun(f.Ctx, run)) }()
		group.Go(func() (err error) {
			got[i], err = e.CreateNetwork(f.Ctx, run, 8000)
			return err
		})
	}
	f.Must(group.Wait())
	for i, subnet := range got {
		again, err := f.Engine.CreateNetwork(f.Ctx, f.RunID+strconv.Itoa(i), 1)
		if err != nil || again != subnet || slices.ContainsFunc(got[:i], subnet.Overlaps) {
			t.Errorf("run %d of %v, asked again: %v, %v", i, got, again, err)
		}
	}
}

func TestPeersAndRestarts(t *testing.T) {
	f := onShared(t)
	server, client := f.Script(serve), f.Script(`ip route | grep -c default; until nc server.svc 2222; do sleep 0.1; done`)
	f.OnNetwork(&server, &client)
	server.Pod.Hostname = "server"
	client.Pod.Hosts = []engine.Host{{Address: server.Pod.Address, Names: []string{"server", "server.svc"}}}
	f.Launch(server)
	f.Equal("output", f.Output(client), "1\nserver\n")
	const place = "{{range .NetworkSettings.Networks}}{{.IPAddress}} {{.MacAddress}}{{end}}"
	first := f.inspect(server, place)

	next := server
	next.ID.Attempt++
	f.Must(f.Engine.Create(f.Ctx, next))
	wantError(t, f.Engine.Start(f.Ctx, next), "has this replica's address")
	f.Equal("state after the engine's refusal", f.Status(next).State, engine.Created)
	f.Must(f.Engine.Kill(f.Ctx, server.ID.Name()))
	f.Wait(server)
	f.Must(f.Engine.Start(f.Ctx, next))
	f.Equal("address and MAC", f.inspect(next, place), first)
}

func TestRemovedNetworkComesBack(t *testing.T) {
	f := onShared(t)
	c := f.Script("hostname -i")
	f.OnNetwork(&c)
	f.Must(f.Engine.Create(f.Ctx, c))
	f.docker("network", "rm", networkName(f.RunID))
	f.Equal("address", f.Output(c), c.Pod.Address.String()+"\n")
}

func TestTwinNetworks(t *testing.T) {
	f := onShared(t)
	addTwin := func() {
		err := f.host.Request("POST", "/networks/create", map[string]string{"Name": networkName(f.RunID)})
		if says(err, "already exists") {
			t.Skip("this Docker allows no two networks of one name")
		}
		f.Must(err)
	}
	c := f.Script("hostname -i")
	f.OnNetwork(&c)
	addTwin()
	f.Must(f.Engine.Create(f.Ctx, c))
	addTwin()
	f.Equal("address", f.Output(c), c.Pod.Address.String()+"\n")
	addTwin()
	f.Must(f.Engine.RemoveRun(f.Ctx, f.RunID))
	f.Equal("networks left", f.docker("network", "ls", "--quiet", "--filter", "name="+networkName(f.RunID)), "")
}

func TestHostNetworkKnowsItsName(t *testing.T) {
	f := onShared(t)
	f.Equal("address", f.Output(f.Script("hostname -i")), "127.0.0.1\n")
}

func TestRemoveRunLeavesNothing(t *testing.T) {
	f := onShared(t)
	var containers []*engine.Container
	for range 12 {
		containers = append(containers, new(f.Script("exec sleep 600")))
	}
	containers[0].Mounts = []engine.Mount{{Path: "/v", Volume: &engine.Volume{Name: "v", Mode: 0o777}}}
	f.OnNetwork(containers...)
	for _, c := range containers[:11] {
		f.Launch(*c)
	}
	visitor := f.docker("run", "--detach", "--network", networkName(f.RunID), testhost.Busybox, "sleep", "600")
	defer f.docker("rm", "--force", visitor)

	var group errgroup.Group
	for range 2 {
		group.Go(func() error { return f.Engine.RemoveRun(f.Ctx, f.RunID) })
	}
	f.Must(group.Wait())
	f.Equal("left", f.leftovers(), "")
}

func TestMiscountedNetwork(t *testing.T) {
	f := onShared(t)
	c := f.Script("exec sleep 600")
	f.OnNetwork(&c)
	f.Launch(c)
	// The daemon miscounts only in a rare race, so a proxy gives its answer.
	daemon := proxyTo(f.host)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/networks/") {
			http.Error(w, "network has active endpoints", http.StatusForbidden)
			return
		}
		daemon.ServeHTTP(w, r)
	}))
	defer server.Close()
	err := open(t, Endpoint{Host: "tcp://" + server.Listener.Addr().String()}, "").RemoveRun(f.Ctx, f.RunID)
	if !errors.Is(err, engine.ErrLeftover) {
		t.Errorf("RemoveRun = %v, want ErrLeftover", err)
	}
	f.Equal("containers", len(f.List()), 0)
}

func TestDialFromAnotherNetwork(t *testing.T) {
	f := onShared(t)
	private, onHost := f.Script(enginetest.Idle), f.Script(enginetest.Idle)
	f.OnNetwork(&private)
	for _, c := range []engine.Container{private, onHost} {
		f.Launch(c)
		if _, err := f.Engine.(*Engine).podAddress(f.Ctx, c.ID.Name()); !errors.Is(err, engine.ErrNoRoute) {
			t.Errorf("got %v, want ErrNoRoute", err)
		}
	}
}

// TestBesideTheDaemon runs itself again in the host's network.
func TestBesideTheDaemon(t *testing.T) {
	t.Parallel()
	const inside = "TFRUN_TEST_INSIDE"
	if os.Getenv(inside) == "" {
		cmd := testhost.Shared(t).Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(cmd.Env, inside+"=1")
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	f := fixture{Fixture: enginetest.NewFixture(t, subject(Endpoint{Host: os.Getenv("DOCKER_HOST")}, t.TempDir()))}
	f.Must(exec.Command("ip", "route", "add", "blackhole", "10.0.0.0/8", "table", "52").Run())
	defer func() { f.Must(exec.Command("ip", "route", "flush", "table", "52").Run()) }()
	member, onHost := f.Script(serve), f.Script(serve)
	f.OnNetwork(&member)
	if member.Pod.Subnet.Overlaps(subnet.Pools[0]) {
		t.Errorf("%v hides a route", member.Pod.Subnet)
	}
	member.Pod.Hostname, member.Pod.Publish = "pod", []engine.PublishedPort{{Port: 2222, Local: 6006}}
	holder := withHolder(&member)
	f.Launch(holder)
	f.Launch(member)
	f.Launch(onHost)

	expect := func(want string, dial func() (net.Conn, error)) {
		f.Until(want, func() bool {
			conn, err := dial()
			if errors.Is(err, engine.ErrNoRoute) {
				t.Fatal(err)
			} else if err != nil {
				return false
			}
			defer conn.Close()
			got, _ := io.ReadAll(conn)
			return string(got) == want+"\n"
		})
	}
	expect("pod", func() (net.Conn, error) { return f.Engine.Dial(f.Ctx, member.ID.Name(), 2222) })
	expect(onHost.Pod.Hostname, func() (net.Conn, error) { return f.Engine.Dial(f.Ctx, onHost.ID.Name(), 2222) })
	expect("pod", func() (net.Conn, error) { return net.Dial("tcp", "127.0.0.1:6006") })
	if _, err := net.Dial("tcp", net.JoinHostPort(member.Pod.Subnet.Addr().Next().String(), "6006")); err == nil {
		t.Error("the published port answers beyond the loopback")
	}
}
