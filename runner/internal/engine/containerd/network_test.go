//go:build linux

package containerd

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/enginetest"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/subnet"
)

// greeter answers each connection to port 80 with its first argument.
const greeter = `exec nc -ll -p 80 -e echo "$1"`

func (f fixture) awaitGreeting(want string, dial func() (net.Conn, error)) {
	f.Helper()
	f.Until("the greeting "+want, func() bool {
		conn, err := dial()
		if err != nil {
			return false
		}
		defer conn.Close()
		got, _ := io.ReadAll(conn)
		return string(got) == want+"\n"
	})
}

func (f fixture) awaitGreeter(c engine.Container) {
	f.Helper()
	f.awaitGreeting(c.Args[0], func() (net.Conn, error) { return f.Engine.Dial(f.Ctx, c.ID.Name(), 80) })
}

func TestPeersReachEachOtherAndNoOtherRun(t *testing.T) {
	f := inParallel(t)
	server, client := f.Script(greeter, "first"), f.Script(enginetest.Idle)
	f.OnNetwork(&server, &client)
	client.Pod.Hosts = []engine.Host{{Address: server.Pod.Address, Names: []string{"ps-0", "ps-0.default.svc"}}}
	f.Launch(client)
	f.Launch(server)
	f.awaitGreeter(server)
	f.Equal("by name", f.exec(client, "nc ps-0.default.svc 80"), "first")
	f.Equal("its own name and address", f.exec(client, "hostname; cat /etc/hostname; hostname -i"), "job-worker\njob-worker\n"+client.Pod.Address.String())
	f.Equal("name servers, with no route out", f.exec(client, "grep ^nameserver /etc/resolv.conf"), "")
	mac := f.exec(server, "cat /sys/class/net/eth0/address")

	// The last attempt is still there, until its log is stored.
	f.Must(f.Engine.Kill(f.Ctx, server.ID.Name()))
	f.Wait(server)
	server.ID.Attempt, server.Args = 2, []string{"second"}
	f.Launch(server)
	f.awaitGreeter(server)
	f.Equal("the next attempt's MAC", f.exec(server, "cat /sys/class/net/eth0/address"), mac)
	f.Equal("the next attempt", f.exec(client, "nc ps-0 80"), "second")

	other := alone(t)
	stranger := other.Script(`nc -w 1 "$1" 80 || echo shut out`, server.Pod.Address.String())
	other.OnNetwork(&stranger)
	f.Equal("another run", other.Output(stranger), "shut out\n")
	f.removesAll()
}

// The outside is one more namespace, which has no route back to the run's subnet.
func TestOutboundAccess(t *testing.T) {
	f := alone(t)
	outside := f.Script(greeter, "outside")
	f.OnNetwork(&outside)
	f.Launch(outside)
	f.awaitGreeter(outside)
	inside := "nsenter --net=" + podSlot(outside).pin(netPin)
	f.shell(fmt.Sprintf(`ip link add uplink type veth peer name far netns %s; ip address add 192.0.2.1/24 dev uplink; ip link set uplink up
		%[2]s ip link delete eth0; %[2]s ip address add 192.0.2.2/24 dev far; %[2]s ip link set far up`, podSlot(outside).pin(netPin), inside))
	defer f.shell("ip link delete uplink")

	run := alone(t)
	c := run.Script("nc 192.0.2.2 80")
	run.OnNetwork(&c)
	f.Equal("the answer", run.Output(c), "outside\n")
}

func TestSubnetsAvoidRoutesAndEachOther(t *testing.T) {
	f := alone(t)
	f.shell("ip route add blackhole " + subnet.Pools[0].String())
	defer f.shell("ip route delete " + subnet.Pools[0].String())
	// The next pool has room for just these.
	runs, chosen := []int{0, 1, 2, 3}, make([]netip.Prefix, 4)
	name := func(i int) string { return fmt.Sprint(f.RunID, "-", i) }
	defer func() { f.Must(each(runs, func(i int) error { return f.Engine.RemoveRun(f.Ctx, name(i)) })) }()
	f.Must(each(runs, func(i int) (err error) {
		chosen[i], err = f.Engine.CreateNetwork(f.Ctx, name(i), 10000)
		return err
	}))
	distinct := map[netip.Prefix]bool{}
	for i, prefix := range chosen {
		again, err := f.Engine.CreateNetwork(f.Ctx, name(i), 10000)
		f.Must(err)
		if distinct[prefix] || again != prefix || !subnet.Pools[1].Overlaps(prefix) {
			t.Errorf("of %v, one was %v, and then %v", chosen, prefix, again)
		}
		distinct[prefix] = true
	}
	f.Equal("rules", f.shell("iptables-save | grep -c "+bridgeName(name(0))), "5")
}

func TestPublishedPort(t *testing.T) {
	f := inParallel(t)
	const address = "127.0.0.1:8601"
	c := f.Script(greeter, "first")
	f.OnNetwork(&c)
	c.Pod.Publish = []engine.PublishedPort{{Port: 80, Local: 8601}}
	squatter, err := net.Listen("tcp", address)
	f.Must(err)
	f.Must(f.Engine.Create(f.Ctx, c))
	wantError(t, f.Engine.Start(f.Ctx, c), address, "in use", "-p")
	f.Must(squatter.Close())

	for _, greeting := range []string{"first", "second"} {
		c.Args = []string{greeting}
		f.Launch(c)
		f.awaitGreeting(greeting, func() (net.Conn, error) { return net.Dial("tcp", address) })
		f.Must(f.Engine.Remove(f.Ctx, c.ID.Name()))
		c.ID.Attempt++
	}
	f.removesAll()
}

func TestPodSharesItsNamespaces(t *testing.T) {
	f := inParallel(t)
	main, sidecar, late := f.Script(greeter, "main"), f.Script(enginetest.Idle), f.Script("true")
	f.OnNetwork(&main)
	main.Pod.ShmSize, main.Pod.Sysctls = 8<<20, map[string]string{"net.core.somaxconn": "77", "kernel.msgmax": "7777"}
	sidecar.ID.Container = strings.Repeat("long-", 12) + "end"
	sidecar.Mounts = []engine.Mount{{Path: "/secret", Volume: &engine.Volume{Name: "memory", Memory: true, Mode: 0o755}}}
	holder := enginetest.WithHolder(&main, &sidecar, &late)
	f.Must(f.Engine.Create(f.Ctx, holder))
	f.Equal("the holder at first", f.Status(holder).State, engine.Created)
	for _, c := range []engine.Container{holder, main, sidecar} {
		f.Launch(c)
	}
	f.awaitGreeter(main)
	f.exec(main, "echo shared >/dev/shm/file")
	f.Equal("IPC", f.exec(sidecar, "readlink /proc/self/ns/ipc"), f.exec(main, "readlink /proc/self/ns/ipc"))
	f.Equal("what the sidecar sees",
		f.exec(sidecar, `nc localhost 80; cat /dev/shm/file /proc/sys/net/core/somaxconn /proc/sys/kernel/msgmax; grep /dev/shm /proc/mounts | grep -o 'size=[0-9]*k'`),
		"main\nshared\n77\n7777\nsize=8192k")

	f.Must(f.Engine.Kill(f.Ctx, main.ID.Name()))
	f.Wait(main)
	main.ID.Attempt, main.Args = 2, []string{"again"}
	f.Launch(main)
	f.awaitGreeter(main)
	f.Equal("after a restart", f.exec(sidecar, "nc localhost 80")+f.exec(main, "cat /dev/shm/file"), "againshared")

	f.Equal("the holder", f.Status(holder).State, engine.Running)
	for _, c := range []engine.Container{main, sidecar, holder} {
		f.Must(f.Engine.Kill(f.Ctx, c.ID.Name()))
		f.Equal("Signalled", f.Wait(c).Signalled, true)
	}
	f.Launch(late)
	f.Equal("a member without its holder", f.Wait(late).ExitCode, engine.ExitStartError)

	// This is what --keep leaves: records and files, and nothing that runs or is mounted.
	statuses := f.List()
	f.Must(f.Engine.RemoveNetwork(f.Ctx, f.RunID))
	f.Equal("the kept containers", f.List(), statuses)
	f.Equal("a kept file", f.unpack(sidecar, "/etc/hostname"), map[string]string{"hostname": "job-worker\n"})
	f.Equal("what is mounted or runs", f.shell(fmt.Sprintf("(cat /proc/mounts; ctr tasks list; ip link) | grep -e %s -e %s || true", f.RunID, bridgeName(f.RunID))), "")
	f.removesAll()
}

func TestWithoutPlugins(t *testing.T) {
	f := inParallel(t)
	bare := endpoint()
	bare.PluginDirs = []string{t.TempDir()}
	f.Engine = open(t, bare, f.dir)
	info, err := f.Engine.Info(f.Ctx)
	f.Must(err)
	if !info.HostNetworkOnly || !strings.Contains(strings.Join(info.Warnings, "\n"), "containernetworking-plugins") {
		t.Errorf("Info = %+v", info)
	}
	_, err = f.Engine.CreateNetwork(f.Ctx, f.RunID, 1)
	wantError(t, err, "CNI_PATH")
	c := f.Script(greeter, "host")
	f.Launch(c)
	f.awaitGreeter(c)
	f.Equal("its own name", f.exec(c, "hostname -i"), "127.0.0.1")
}

func TestReachableResolvers(t *testing.T) {
	online := func(server netip.Addr) bool { return server.String() != "192.0.2.9" }
	for conf, want := range map[string]string{
		"nameserver 192.0.2.9\n":                                         " false",
		"nameserver 127.0.0.53\noptions edns0\n":                         "options edns0\n false",
		"search lan\nnameserver ::1\nnameserver\t192.0.2.1 # the router": "search lan\nnameserver\t192.0.2.1 # the router true",
	} {
		if kept, some := reachableResolvers(conf, online); fmt.Sprintf("%s %t", kept, some) != want {
			t.Errorf("%q gave %q and %t", conf, kept, some)
		}
	}
}

func TestPartition(t *testing.T) {
	f := inParallel(t)
	server, client := f.Script(greeter, "here"), f.Script(enginetest.Idle)
	f.OnNetwork(&server, &client)
	f.Launch(client)
	f.Launch(server)
	f.awaitGreeter(server)
	for range 2 {
		f.Must(f.Engine.(*handle).SetConnected(f.Ctx, server, false))
	}
	f.Equal("cut off", f.exec(client, "nc -w 1 "+server.Pod.Address.String()+" 80 2>/dev/null"), "")
	for range 2 {
		f.Must(f.Engine.(*handle).SetConnected(f.Ctx, server, true))
	}
	f.Until("the server's return", func() bool { return f.exec(client, "nc "+server.Pod.Address.String()+" 80") == "here" })
}
