package testhost

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Guest is a user of each node who may log in, but not use Docker.
const Guest = "guest"

// Node is a host with a name, an address and an sshd, and with Docker's socket at its usual path.
type Node struct {
	*Host
	// Name is its host name, and its alias in the site's ssh configuration.
	Name    string
	Address netip.Addr

	site *Site
	sshd *daemon
}

// URL is how a node list names the node.
func (n *Node) URL() string { return "ssh://root@" + n.Name }

// StandIn puts a shell script on the PATH of the node's SSH sessions, as that program.
func (n *Node) StandIn(t testing.TB, program, script string) {
	t.Helper()
	must(t, n.install(filepath.Join(n.bin(), program), script))
}

// Cut makes all packets to and from the node vanish. Its Host's methods still work.
func (n *Node) Cut(t testing.TB) {
	t.Helper()
	must(t, n.site.hub.script(`ip link set "$1" nomaster`, n.Name))
}

// Restore undoes Cut.
func (n *Node) Restore(t testing.TB) {
	t.Helper()
	must(t, n.site.hub.script(`ip link set "$1" master hub`, n.Name))
}

// RestartSSH gives new logins those lines of sshd_config, such as "DisableForwarding yes".
func (n *Node) RestartSSH(t testing.TB, options ...string) {
	t.Helper()
	must(t, n.script(`kill "$(cat /run/sshd.pid)"`))
	<-n.sshd.done
	must(t, n.startSSH(options...))
}

func (n *Node) hostKey() string { return filepath.Join(n.dir, "host_key") }
func (n *Node) bin() string     { return filepath.Join(n.dir, "session-bin") }

// nodeSetup gives root another home and shell, so that a login reads none of
// the machine's own. What Guest must read is in the node's /run.
const nodeSetup = `hostname "$1"
mkdir -m 755 /run/sshd /run/home "$3"
install -m 644 "$2" /run/authorized_keys
{
	echo 'root:*:0:0::/run/home:/bin/sh'
	echo '` + Guest + `:*:61000:61000::/run/home:/bin/sh'
	grep -v -e '^root:' -e '^` + Guest + `:' /etc/passwd
} >/run/passwd
chmod 644 /run/passwd
mount --no-mtab --bind /run/passwd /etc/passwd`

func (n *Node) boot() error {
	n.dockerFlags = []string{"--host", "unix:///run/docker.sock"}
	for _, step := range []func() error{
		func() error { return n.site.plug(n.Host, n.Name, n.Address) },
		func() error { return n.script(nodeSetup, n.Name, n.site.path("key.pub"), n.bin()) },
		func() error { return n.makeKey(n.hostKey()) },
		func() error { return n.startSSH() },
		n.start,
	} {
		if err := step(); err != nil {
			return fmt.Errorf("starting %s: %w", n.Name, err)
		}
	}
	return nil
}

func (n *Node) startSSH(options ...string) error {
	// Of two lines for one option, sshd takes the first.
	config := filepath.Join(n.dir, "sshd_config")
	text := fmt.Sprintf(`%s
HostKey %s
PidFile /run/sshd.pid
AuthorizedKeysFile /run/authorized_keys
StrictModes no
# The default, post-quantum exchange costs each connection much more CPU.
KexAlgorithms curve25519-sha256
PasswordAuthentication no
KbdInteractiveAuthentication no
SetEnv PATH=%s:/usr/sbin:/usr/bin:/sbin:/bin
`, strings.Join(options, "\n"), n.hostKey(), n.bin())
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return err
	}
	sshd, err := exec.LookPath("sshd") // it insists on an absolute path
	if err != nil {
		return err
	}
	if n.sshd, err = n.spawn(sshd, "-D", "-e", "-f", config); err != nil {
		return err
	}
	return n.sshd.await(n.Host, "test", "-s", "/run/sshd.pid")
}
