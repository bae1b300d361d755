package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/node"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// TestNodeTrouble has what breaks a cluster, and mends it again, one at a time.
func TestNodeTrouble(t *testing.T) {
	cluster := startCluster(t)
	for _, test := range []struct {
		name string
		run  func(site)
	}{
		{"cut for a while", linkCutForAWhile}, {"cut for good", linkCutForGood}, {"firewall", firewallBetweenNodes},
		{"occupied ports", occupiedPorts}, {"refusals", nodesThatRefuse},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(atSite(t, cluster)) })
	}
}

// sshClients are the process ids of the fixture's ssh programs and their keepers.
func (s site) sshClients() (pids []int) {
	for pid, args := range s.processes() {
		if strings.Contains(args, "tfrun-ssh-") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func linkCutForAWhile(s site) {
	const count = `n=0; until [ -e $GATES/enough ]; do say line $((n += 1)); sleep 0.05; done; mark counted`
	id := s.detach(across("cut", "await counted; await finish", witnessed("cut", count)))
	s.logWith(id, "worker-0", "line 3\n")

	// The supervisor's connections end with it, and the next one makes its own.
	clients := s.sshClients()
	s.equal("the supervisor has ssh running", len(clients) > 0, true)
	s.killSupervisor(id)
	s.until("the end of its ssh", func() bool {
		return !slices.ContainsFunc(s.sshClients(), func(pid int) bool { return slices.Contains(clients, pid) })
	})
	said := strings.Count(s.read(s.path("gates/said.cut.worker-0")), "\n")
	s.logWith(id, "worker-0", fmt.Sprintf("line %d\n", said))

	s.two.Cut(s.T)
	outage := time.After(10 * time.Second)
	cut := s.statusWhen(id, "has lost sight of its worker", func(s status) bool { return s.replica("worker-0").Phase == "Unknown" })
	s.equal("meanwhile", []any{cut.Phase, cut.replica("chief-0").Phase, cut.Holding}, []any{"Running", "Running", true})
	<-outage
	s.two.Restore(s.T)
	s.statusWhen(id, "sees its worker again", func(s status) bool { return s.replica("worker-0").Phase == "Running" })
	s.mark("enough")
	s.mark("finish")
	s.succeeds(id) // which compares the log with what was said
	s.leftNothing(id)
	s.contains(s.ok("events", id), "node2 does not answer", "node2 answers again")
}

func linkCutForGood(s site) {
	lost := s.start("up", "--node-timeout", "2s", s.file(across("lost", "mark chief; idle", "mark worker; idle")))
	s.await("chief", "worker")
	id := s.reachesRunning("lost")
	// This one has a store of its own, so that no command about it finds the other.
	other := atSite(s.T, s.cluster)
	forced := other.detach(across("forced", "idle", "idle"))
	other.statusWhen(forced, "runs", func(s status) bool { return s.ReplicaStatuses["Worker"].Active == 1 })

	s.two.Cut(s.T)
	restore := sync.OnceFunc(func() { s.two.Restore(s.T) })
	defer restore()
	down := other.start("down", "--force", forced)
	without := atSite(s.T, s.cluster)
	modest := without.start("up", without.file(job("modest", role("Worker", 1, "true"))))
	r := lost.exits(4)
	s.contains(r.stdout, "NodeLost", "node2")
	down.exits(0)
	s.equal("the forced run holds capacity", other.status(forced).Holding, false)
	s.matches(modest.exits(0).stderr, "warning: .*node2")
	s.at(s.one, func() {
		s.equal("what is left on the other node", append(s.inDocker(id), s.inDocker(forced)...), []string{})
	})

	s.until("the end of the supervisor", func() bool { return len(s.processes()) == 0 })
	s.equal("something waits on the lost node", len(s.onNodes(id)) > 0, true)
	restore()
	s.ok("ps")
	s.until("the clean-up", func() bool { return len(s.onNodes(id)) == 0 })
	s.endsAs(id, "NodeLost", 4)

	// What was given up on is removed by its id, like another store's run.
	s.equal("the forced run is still there", len(s.onNodes(forced)) > 0, true)
	other.ok("down", "--force", forced)
	other.leftNothing(forced)
}

func firewallBetweenNodes(s site) {
	defer s.cluster.DropPorts(s.T, s.one, s.two, node.FirstPort, node.LastPort)()
	const pair, reverse = "node1 can't reach node2", "node2 can't reach"
	doctor := s.start("doctor")
	r := s.up(4, across("blocked", "mark started", "mark started"))
	s.contains(r.text(), pair, "10.77.0.12:", strconv.Itoa(node.FirstPort))
	s.lacks(r.text(), reverse)
	s.equal("a replica ran", s.marked("started"), false)
	s.leftNothing("blocked")
	s.matches(doctor.exits(4).stdout, "failed +network .*"+pair)
}

func occupiedPorts(s site) {
	// Of any two ports in a row, this takes one.
	const occupy = `ulimit -n 8192; exec perl -MSocket -e '$| = 1; for ($p = $ARGV[0]; $p <= $ARGV[1]; $p += 2) {
		socket(my $s, PF_INET, SOCK_STREAM, 0) or die $!; bind($s, sockaddr_in($p, INADDR_ANY)) and listen($s, 1); push @held, $s } print "occupied"; sleep 600' "$@"`
	s.at(s.two, func() {
		s.launch(s.prepare("sh", "-c", occupy, "sh", strconv.Itoa(node.FirstPort), strconv.Itoa(node.LastPort))).prints("occupied")
	})
	const listen = `httpd -p $(echo "$TF_CONFIG" | grep -o '10.77.0.12:[0-9]*' | sed -n $((INDEX + 1))p) && mark $REPLICA && idle`
	s.up(0, job("crowded", role("Chief", 1, "await worker-0; await worker-1").on("node1"), role("Worker", 2, listen).on("node2")))
}

func nodesThatRefuse(s site) {
	file := s.file(job("refused", role("Worker", 1, "true")))
	refused := func(parts ...string) {
		s.Helper()
		s.contains(s.run(4, "up", file).stderr, append(parts, "the node second")...)
		s.contains(s.doctor(4, "failed"), append(parts, "node second: ")...)
	}
	second := func(host string) { s.virtualNodes(entry(s.one, ""), fmt.Sprintf("{name: second, host: %q}", host)) }

	second("ssh://stranger@node2")
	refused("Permission denied (publickey)", "ssh-copy-id")
	second("ssh://" + testhost.Guest + "@node2")
	refused("no access to /var/run/docker.sock", "usermod")

	second(s.two.URL())
	s.cluster.ConfigureSSH(s.T, "Host node2", "UserKnownHostsFile "+s.path("known_hosts"))
	refused("Host key verification failed", "check the fingerprint")
	s.equal("a key was accepted", exists(s.path("known_hosts")), false)
	s.cluster.ConfigureSSH(s.T)

	s.two.RestartSSH(s.T, "DisableForwarding yes")
	refused("forwarding is disabled", "AllowTcpForwarding yes")
	s.two.RestartSSH(s.T)

	s.two.StandIn(s.T, "nvidia-smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
	s.contains(s.doctor(4, "failed"), "node second: ", "version mismatch", "reboot")
	s.equal("runs", s.ps("-a"), []string{})
}
