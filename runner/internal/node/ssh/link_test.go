package ssh

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// parentCommand makes the test binary hold a link until it is killed.
const parentCommand = "__parent"

func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != parentCommand {
		m.Run()
		return
	}
	target, _ := Parse(os.Args[2])
	link := Open(target)
	conn, err := link.DialDocker(context.Background())
	if err != nil {
		fmt.Println(err)
		return
	}
	defer conn.Close()
	fmt.Println(link.master.dir)
	_, _ = link.Run(context.Background(), "sleep", "600")
}

func runs(f fixture) {
	link := f.open(f.one.URL())
	f.one.StandIn(f, "nvidia-smi", `printf '%s|' "$@"; printf 'no\n\033driver' >&2; exit 255`)
	out, err := link.Run(f.ctx, "nvidia-smi", "a b", "$HOME'", "")
	var exit *ExitError
	if !errors.As(err, &exit) || *exit != (ExitError{"nvidia-smi", 255, "no  driver"}) || string(out) != "a b|$HOME'||" {
		f.Errorf("got %q, %v", out, err)
	}
	if _, err := f.open(f.peer.URL()).Run(f.ctx, "no-such-program"); !errors.Is(err, exec.ErrNotFound) {
		f.Errorf("a missing program gave %v", err)
	}
	brief, cancel := context.WithTimeout(f.ctx, 200*time.Millisecond)
	defer cancel()
	if _, err := link.Run(brief, "sleep", "600"); !errors.Is(err, context.DeadlineExceeded) {
		f.Errorf("a program that hangs gave %v", err)
	}
	var all sync.WaitGroup
	for range 25 { // more than sshd's MaxSessions
		all.Go(func() {
			if out, err := link.Run(f.ctx, "sh", "-c", "sleep 0.1; hostname"); err != nil || string(out) != f.one.Name+"\n" {
				f.Errorf("got %q, %v", out, err)
			}
		})
	}
	all.Wait()
}

func dials(f fixture) {
	link, peer := f.open(f.one.URL()), f.peer.Address.String()
	f.must(f.dialDocker(link))
	defer f.site.DropPorts(f, f.one, f.peer, 7000, 7009)()
	var all sync.WaitGroup
	for address, want := range map[string]error{
		peer + ":6999": syscall.ECONNREFUSED, peer + ":7005": syscall.ETIMEDOUT,
		"10.77.0.99:22": syscall.EHOSTUNREACH, "10.78.0.1:22": syscall.EHOSTUNREACH,
	} {
		for range 10 {
			all.Go(func() {
				ctx := f.ctx
				if errors.Is(want, syscall.ETIMEDOUT) {
					var cancel func()
					ctx, cancel = context.WithTimeout(ctx, 300*time.Millisecond)
					defer cancel()
				}
				if _, err := link.DialTCP(ctx, address); !errors.Is(err, want) || errors.Is(err, engine.ErrUnreachable) {
					f.Errorf("%s gave %v, want %v", address, err, want)
				}
			})
		}
	}
	all.Wait()

	// sshd greets, and hangs up on a client that speaks nonsense.
	conn, err := link.DialTCP(f.ctx, peer+":22")
	f.must(err)
	defer conn.Close()
	f.must(conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, "hello\r\n")
	f.must(err)
	if answer, err := io.ReadAll(conn); err != nil || !bytes.HasPrefix(answer, []byte("SSH-2.0")) {
		f.Errorf("read %q, %v", answer, err)
	}
}

func userConfig(f fixture) {
	dir := f.TempDir()
	f.site.ConfigureSSH(f, "IgnoreUnknown UseKeychain", "UseKeychain yes",
		"ControlMaster auto", "ControlPersist 10m", "ControlPath "+dir+"/c", "ForkAfterAuthentication yes", "StdinNull yes",
		"LocalForward /absent/socket localhost:22", "RemoteForward 22 localhost:22", "RemoteCommand exit 3", "RequestTTY force",
		"PermitLocalCommand yes", "LocalCommand touch "+dir+"/ran", "LogLevel QUIET", "LogVerbose *:*:*", "SessionType none")
	link := f.open(f.one.URL())
	f.must(f.dialDocker(link))
	if _, err := link.DialTCP(f.ctx, "127.0.0.1:1"); !errors.Is(err, syscall.ECONNREFUSED) {
		f.Errorf("a closed port gave %v", err)
	}
	if got := f.output(link, "echo", "a"); got != "a\n" {
		f.Errorf("got %q", got)
	}
	if made, _ := os.ReadDir(dir); len(made) > 0 {
		f.Errorf("ssh made %v", made)
	}
}

func jumpHost(f fixture) {
	f.site.ConfigureSSH(f, "Host "+f.peer.Name, "ProxyJump "+f.one.URL())
	if got := f.output(f.open(f.peer.URL()), "printenv", "SSH_CLIENT"); !strings.HasPrefix(got, f.one.Address.String()+" ") {
		f.Errorf("the login came from %s", got)
	}
}

// wrapSSH puts those shell lines before the site's ssh.
func (f fixture) wrapSSH(lines string) {
	dir := f.TempDir()
	script := fmt.Sprintf("#!/bin/sh\n%s\nexec %s \"$@\"\n", lines, quote(filepath.Join(f.site.Bin, "ssh")))
	f.must(os.WriteFile(filepath.Join(dir, "ssh"), []byte(script), 0o700))
	f.Setenv("PATH", dir+":"+f.site.Path())
}

func oldClient(f fixture) {
	f.wrapSSH(`case $* in *RemoteCommand* | *ForkAfter* | *LogVerbose* | *ChannelTimeout*) echo Bad configuration option >&2; exit 255 ;; esac`)
	f.must(f.dialDocker(f.open(f.one.URL())))
}

func slowLogin(f fixture) {
	f.wrapSSH(`case $* in *ServerAliveCountMax=3\ *) echo Connection to 10.77.0.11 port 22 timed out >&2; exit 255 ;; esac`)
	f.must(f.dialDocker(f.open(f.one.URL())))
}

func loginShell(f fixture) {
	defer f.one.RestartSSH(f)
	// Like csh or nu, this shell can't read sh's quoting. It greets, too.
	f.one.StandIn(f, "odd-shell", `printf Welcome; case $SSH_ORIGINAL_COMMAND in *[!a-z/]*) exit 1 ;; esac; exec $SSH_ORIGINAL_COMMAND`)
	f.one.RestartSSH(f, "ForceCommand odd-shell")
	if got := f.output(f.open(f.one.URL()), "sh", "-c", "cat\necho 'a!'"); got != "a!\n" {
		f.Errorf("got %q", got)
	}
}

func socketsDeleted(f fixture) {
	link := f.open(f.one.URL())
	for _, path := range []func(*master) string{(*master).dockerPath, (*master).controlPath} {
		m, err := link.current(f.ctx)
		f.must(errors.Join(err, os.Remove(path(m))))
		f.until("a new connection", func() bool {
			_, err := link.Run(f.ctx, "true")
			return errors.Join(err, f.dialDocker(link)) == nil
		})
	}
}

func cut(f fixture) {
	link := f.open(f.one.URL())
	conn, err := link.DialDocker(f.ctx)
	f.must(err)
	defer conn.Close()
	f.one.Cut(f)
	_, err = link.Run(f.ctx, "true")
	f.wantDown(err, "connection was lost", "not responding")
	if err := ping(f.ctx, conn); err == nil {
		f.Error("a connection outlived the link")
	}
	// The same error again proves that a call doesn't wait for an attempt of its own.
	f.until("a failure at once", func() bool {
		_, again := link.DialTCP(f.ctx, "127.0.0.1:22")
		return errors.Is(again, ErrDown) && errors.Is(f.dialDocker(link), again)
	})
	f.one.Restore(f)
	f.until("the link's return", func() bool { return f.dialDocker(link) == nil })
}

// processes lists those whose arguments name a master's directory.
func processes(dir string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if args, _ := os.ReadFile(path); bytes.Contains(args, []byte(dir)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func parentKilled(f fixture) {
	leaked, err := os.Create(filepath.Join(f.TempDir(), "leaked"))
	f.must(err)
	defer leaked.Close()
	parent := exec.Command(os.Args[0], parentCommand, f.one.URL())
	parent.ExtraFiles = []*os.File{7: leaked}
	stdout, err := parent.StdoutPipe()
	f.must(errors.Join(err, parent.Start()))
	defer func() { _ = parent.Wait() }()
	defer func() { _ = parent.Process.Kill() }()
	dir, _ := bufio.NewReader(stdout).ReadString('\n')
	dir = strings.TrimSpace(dir)
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
		f.Fatalf("%s: %v, %v", dir, info, err)
	}
	f.until("the script, its watcher, the master and a session", func() bool { return len(processes(dir)) == 4 })
	for _, pid := range processes(dir) {
		if group, _ := syscall.Getpgid(pid); group == syscall.Getpgrp() {
			f.Errorf("process %d would get the terminal's signals", pid)
		}
		if path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/10", pid)); path == leaked.Name() {
			f.Errorf("process %d inherited a descriptor", pid)
		}
	}
	f.must(parent.Process.Kill())
	f.until("the end of ssh", func() bool {
		_, err := os.Stat(dir)
		return err != nil && len(processes(dir)) == 0
	})
}

func closes(f fixture) {
	link := f.open(f.one.URL())
	f.must(f.dialDocker(link))
	m, err := link.current(f.ctx)
	f.must(errors.Join(err, link.Close()))
	if _, err := os.Stat(m.dir); err == nil || len(processes(m.dir)) > 0 {
		f.Errorf("%s, or its processes %v, are left", m.dir, processes(m.dir))
	}
	f.wantRefusal(f.dialDocker(link), "closed")
	unused := f.open(f.one.URL())
	f.must(unused.Close())
	f.wantRefusal(f.dialDocker(unused), "closed")
}
