package ssh

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func hostKeys(f fixture) {
	known := filepath.Join(f.TempDir(), "known_hosts")
	f.site.ConfigureSSH(f, "UserKnownHostsFile "+known)
	f.wantRefusal(f.dialDocker(f.open(f.one.URL())), "not known", "Host key verification failed", "`ssh root@node1`")
	f.site.ConfigureSSH(f, "UserKnownHostsFile "+known, "Host "+f.peer.Name, "ProxyJump "+f.one.URL())
	f.wantRefusal(f.dialDocker(f.open(f.peer.URL())), "Host key verification failed")
	if _, err := os.Stat(known); err == nil {
		f.Error("a key was accepted")
	}

	keys, err := os.ReadFile(f.site.KnownHosts)
	f.must(err)
	one, peer := f.one.Address.String(), f.peer.Address.String()
	f.must(os.WriteFile(known, []byte(strings.NewReplacer(one, peer, peer, one).Replace(string(keys))), 0o600))
	revoked, banner := filepath.Join(f.TempDir(), "revoked"), filepath.Join(f.TempDir(), "banner")
	f.must(os.WriteFile(revoked, append([]byte("@revoked "), keys...), 0o600))
	// A banner would follow the warning, and crowd it out.
	f.must(os.WriteFile(banner, []byte(strings.Repeat("For staff only.\n", 2*maxWords)), 0o600))
	defer f.one.RestartSSH(f)
	f.one.RestartSSH(f, "Banner "+banner)
	for _, policy := range []string{"ask", "no"} {
		policy = "StrictHostKeyChecking " + policy + "\nPasswordAuthentication no\nKbdInteractiveAuthentication no"
		f.site.ConfigureSSH(f, "UserKnownHostsFile "+known, policy)
		f.wantRefusal(f.dialDocker(f.open(f.one.URL())), "has changed", "Offending", "ssh-keygen -R")
		f.site.ConfigureSSH(f, "UserKnownHostsFile "+revoked, policy)
		f.wantRefusal(f.dialDocker(f.open(f.one.URL())), "is revoked")
	}
}

func refusals(f fixture) {
	f.wantRefusal(f.dialDocker(f.open("ssh://stranger@node1")), "Permission denied (publickey)", "`ssh-copy-id stranger@node1`")
	f.wantRefusal(f.dialDocker(f.open(f.one.URL()+"/run/absent.sock")), "no Docker socket at /run/absent.sock")
	f.wantRefusal(f.dialDocker(f.open("ssh://"+testhost.Guest+"@node1")), "no access to /var/run/docker.sock", "usermod")
	f.wantDown(f.dialDocker(f.open("ssh://absent.invalid")), "Could not resolve hostname")
	f.wantDown(f.dialDocker(f.open("ssh://10.78.0.1")), "Network is unreachable")
	f.wantDown(f.dialDocker(f.open(f.one.URL()+":2222")), "Connection refused", "`ssh -p 2222 root@node1`")
	f.site.ConfigureSSH(f, "NoSuchOption yes")
	f.wantRefusal(f.dialDocker(f.open(f.one.URL())), "Bad configuration option")
}

func forwarding(f fixture) {
	defer f.one.RestartSSH(f)
	for _, option := range []string{"DisableForwarding yes", "AllowTcpForwarding no", "AllowStreamLocalForwarding no"} {
		f.one.RestartSSH(f, option)
		link := f.open(f.one.URL())
		f.wantRefusal(f.dialDocker(link), "forwarding is disabled", "open failed", strings.Fields(option)[0])
		if _, err := link.DialTCP(f.ctx, "127.0.0.1:1"); errors.Is(err, ErrForbidden) == strings.Contains(option, "StreamLocal") {
			f.Errorf("with %s, DialTCP gave %v", option, err)
		}
	}
	f.one.RestartSSH(f, "AllowTcpForwarding no")
	f.site.ConfigureSSH(f, "Host "+f.peer.Name, "ProxyJump "+f.one.URL())
	f.wantRefusal(f.dialDocker(f.open(f.peer.URL())), "jump host forbids", "administratively prohibited")
	f.one.RestartSSH(f, "ForceCommand echo not here")
	_, err := f.open(f.one.URL()).Run(f.ctx, "true")
	f.wantRefusal(err, "runs no commands", "not here")
}

func dockerStopped(f fixture) {
	link := f.open(f.one.URL())
	f.must(f.dialDocker(link))
	f.one.StopDocker(f, syscall.SIGKILL)
	err := f.dialDocker(link)
	f.one.StartDocker(f)
	f.wantDown(err, "Docker has stopped")
	f.must(f.dialDocker(link))
}
