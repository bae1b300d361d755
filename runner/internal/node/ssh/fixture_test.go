package ssh

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// fixture is one subtest's view of a site with two nodes.
type fixture struct {
	*testing.T
	ctx       context.Context
	site      *testhost.Site
	one, peer *testhost.Node
}

// TestLink runs its cases in turn, since each may change the site for a while.
func TestLink(t *testing.T) {
	site := testhost.Cluster(t, 2)
	t.Setenv("PATH", site.Path())
	for name, run := range map[string]func(fixture){
		"Run": runs, "DialTCP": dials, "UserConfig": userConfig, "JumpHost": jumpHost, "Cut": cut,
		"ParentKilled": parentKilled, "Close": closes, "SocketsDeleted": socketsDeleted,
		"OldClient": oldClient, "SlowLogin": slowLogin, "LoginShell": loginShell,
		"HostKeys": hostKeys, "Refusals": refusals, "Forwarding": forwarding, "DockerStopped": dockerStopped,
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			defer site.ConfigureSSH(t)
			run(fixture{t, ctx, site, site.Nodes[0], site.Nodes[1]})
		})
	}
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) open(url string) *Link {
	f.Helper()
	target, err := Parse(url)
	f.must(err)
	link := Open(target)
	f.Cleanup(func() { _ = link.Close() })
	return link
}

func (f fixture) dialDocker(link *Link) error {
	conn, err := link.DialDocker(f.ctx)
	if err == nil {
		err = errors.Join(ping(f.ctx, conn), conn.Close())
	}
	return err
}

func (f fixture) output(link *Link, argv ...string) string {
	f.Helper()
	out, err := link.Run(f.ctx, argv...)
	f.must(err)
	return string(out)
}

func (f fixture) until(what string, condition func() bool) {
	f.Helper()
	for !condition() {
		select {
		case <-f.ctx.Done():
			f.Fatalf("gave up waiting for %s", what)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (f fixture) wantRefusal(err error, phrases ...string) {
	f.Helper()
	f.wantUnreachable(err, false, phrases)
}

func (f fixture) wantDown(err error, phrases ...string) {
	f.Helper()
	f.wantUnreachable(err, true, phrases)
}

func (f fixture) wantUnreachable(err error, down bool, phrases []string) {
	f.Helper()
	if !errors.Is(err, engine.ErrUnreachable) || errors.Is(err, ErrDown) != down {
		f.Fatalf("got %v; want it unreachable, with ErrDown %v", err, down)
	}
	f.Log(err)
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			f.Errorf("the error lacks %q", phrase)
		}
	}
}
