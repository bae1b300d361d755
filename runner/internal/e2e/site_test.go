package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// site is a fixture on the workstation of a cluster with the SSH nodes node1 and node2.
type site struct {
	*fixture
	cluster  *testhost.Site
	one, two *testhost.Node
}

// startCluster makes t parallel, and checks at its end that the nodes are as they were.
func startCluster(t *testing.T) *testhost.Site {
	t.Parallel()
	cluster := testhost.Cluster(t, 2)
	t.Cleanup(func() {
		for _, node := range cluster.Nodes {
			for _, list := range []string{"ps --all", "volume ls", "network ls --filter type=custom"} {
				if left := node.Docker(t, strings.Fields(list+" --quiet")...); left != "" {
					t.Errorf("on %s, docker %s has:\n%s", node.Name, list, left)
				}
			}
		}
	})
	return cluster
}

// atSite gives a new user of the workstation, whose node list is a plain one of both nodes.
func atSite(t *testing.T, cluster *testhost.Site) site {
	s := site{fixture: newFixture(t, cluster.Workstation), cluster: cluster, one: cluster.Nodes[0], two: cluster.Nodes[1]}
	s.setenv("PATH="+s.path("bin")+":"+cluster.Path(), "TFRUN_NODES="+s.write("hosts", "root@node1\nroot@node2\n"))
	return s
}

// listNodes replaces the node list with one of both nodes, which have some more fields.
func (s site) listNodes(fields string) {
	s.virtualNodes(entry(s.one, fields), entry(s.two, fields))
}

func entry(node *testhost.Node, fields string) string {
	return fmt.Sprintf("{name: %s, host: %q, %s}", node.Name, node.URL(), fields)
}

// deadEntry is a node that is down, and says so at once: nothing listens on its port.
const deadEntry = `{name: dead, host: "ssh://root@node2:2222"}`

// on ties a role to the node of that name.
func (r *replicaSpec) on(node string) *replicaSpec {
	return r.pod("nodeSelector: {kubernetes.io/hostname: " + node + "}")
}

// across is a job whose chief runs on node1, and whose worker on node2.
func across(name, chief, worker string) *manifest {
	return job(name, role("Chief", 1, chief).on("node1"), role("Worker", 1, worker).on("node2"))
}

// at has the fixture's helpers work on a node while fn runs.
func (s site) at(node *testhost.Node, fn func()) {
	s.host = node.Host
	defer func() { s.host = s.cluster.Workstation }()
	fn()
}

// onNodes names what a run has in the nodes' engines.
func (s site) onNodes(id string) (names []string) {
	s.Helper()
	for _, node := range s.cluster.Nodes {
		s.at(node, func() { names = append(append(names, s.inDocker(id)...), s.claims(id)...) })
	}
	return names
}

// leftNothing checks a run that has ended.
func (s site) leftNothing(job string) {
	s.Helper()
	s.equal("what "+job+" has on the nodes", s.onNodes(s.get(job).Metadata.UID), []string{})
}

// ssh runs a script on a node, as the user.
func (s site) ssh(node *testhost.Node, script string) string {
	s.Helper()
	return s.launch(s.prepare("ssh", "root@"+node.Name, script)).exits(0).stdout
}

type check struct{ Name, Status, Message string }

// doctor gives the messages of the checks that have a status, a line each.
func (f *fixture) doctor(code int, status string) string {
	f.Helper()
	report := decode[struct {
		OK     bool
		Checks []check
	}](f, f.run(code, "doctor", "-o", "json").stdout)
	f.equal("doctor's ok", report.OK, code == 0)
	var lines strings.Builder
	for _, c := range report.Checks {
		if c.Status == status {
			fmt.Fprintf(&lines, "%s: %s\n", c.Name, c.Message)
		}
	}
	return lines.String()
}
