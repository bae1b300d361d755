package e2e

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func TestExec(t *testing.T) {
	onBoth(t, func(f *fixture) {
		id := f.detach(job("inside", role("Worker", 2, "mark $REPLICA; idle").beside("tools", "mark tools-$INDEX; idle", "env: [{name: WHO, value: tools}]")))
		f.statusWhen(id, "runs", func(s status) bool { return s.ReplicaStatuses["Worker"].Active == 2 })
		f.await("worker-1", "tools-1")

		r := f.run(42, "exec", "inside", "Worker-1", "--", "sh", "-c", `echo $REPLICA "$1"; echo aside >&2; exit 42`, "sh", "-o json")
		f.equal("its outputs", []string{r.stdout, r.stderr}, []string{"worker-1 -o json\n", "aside\n"})
		f.equal("another container's output", f.ok("exec", id, "worker-1", "-c", "tools", "--", "sh", "-c", "echo $WHO"), "tools\n")
		f.contains(f.run(2, "exec", id, "worker-2", "--", "true").stderr, "worker-2")
		f.contains(f.run(2, "exec", id, "worker-1", "-c", "tolls", "--", "true").stderr, "tolls", "tools")
		// Docker's code for this depends on its version.
		if r = f.start("exec", id, "worker-1", "--", "no-such-tool").wait(); r.code != 126 && r.code != 127 {
			f.Errorf("a program that isn't there gave the exit code %d", r.code)
		}
		f.contains(r.text(), "no-such-tool")

		piped := f.prepare(f.binary, "exec", id, "worker-1", "--", "cat")
		input := strings.Repeat("\x00\xff\r\n\x04", 50_000)
		piped.Stdin = strings.NewReader(input)
		f.equal("cat gave its input back", f.launch(piped).exits(0).stdout == input, true)

		term := f.inTerminal(f.prepare(f.binary, "exec", id, "worker-1"))
		term.press("test -t 0 && echo on a terminal in $REPLICA\n")
		term.prints("on a terminal in worker-1")
		f.must(pty.Setsize(term.keyboard, &pty.Winsize{Rows: 31, Cols: 113}))
		term.press("until [ \"$(stty size)\" = '31 113' ]; do sleep 0.1; done; sh -c 'echo resized $INDEX; exec sleep 600'\n")
		term.prints("resized 1")
		term.press(ctrlC)
		term.prints("^C")
		term.press("exit 5\n")
		term.screen(5)
		f.equal("the replica's exit codes", f.status(id).replica("worker-1").exitCodes(), []int{-1})

		f.ok("down", id)
		f.contains(f.run(2, "exec", id, "worker-1", "--", "true").stderr, "not running")
	})
}

func TestCopyWhileRunningAndKept(t *testing.T) {
	onBoth(t, func(f *fixture) {
		saver := job("saver", role("Worker", 1, `mkdir -p $OUT/model/empty; cd $OUT/model
			echo early >'my weights'; ln -s 'my weights' latest; echo saved; await finish; echo final >latest`).
			pod("volumes: [{name: out, emptyDir: {}}]").
			container("env: [{name: OUT, value: /out}], volumeMounts: [{name: out, mountPath: /out}]"))
		id := f.detach(saver, "--keep")
		f.logWith(id, "worker-0", "saved")
		f.ok("cp", "saver", "worker-0:/out/model/my weights", "one")
		f.equal("the file", f.read(f.path("one/my weights")), "early\n")
		f.contains(f.run(2, "cp", id, "worker-0:/out/absent", "none").stderr, "/out/absent")

		f.mark("finish")
		f.ok("wait", id)
		f.equal("it holds capacity", f.status(id).Holding, false)
		f.ok("cp", id, "worker-0:/out/model", "all")
		link, err := os.Readlink(f.path("all/model/latest"))
		f.must(err)
		f.equal("the copy", []any{link, f.read(f.path("all/model/latest")), exists(f.path("all/model/empty"))}, []any{"my weights", "final\n", true})
		f.ok("rm", id)
		f.equal("what it has in Docker", f.inDocker(id), []string{})

		f.up(0, saver)
		f.contains(f.run(2, "cp", "saver", "worker-0:/out/model", "late").stderr, "--keep")
	})
}

func TestPublish(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.detectRaces()
		if _, err := exec.LookPath("busybox"); err != nil {
			testhost.Unavailable(f.T, "the test's web server needs busybox")
		}
		port, local := f.freePort(), f.freePort()
		address := port
		if f.host == nil {
			address = "127.0.0.1:" + port // the machine's other interfaces stay closed
		}
		board := func(name string) *manifest {
			return job(name, role("Worker", 1, `if first tried; then exit 1; fi
				echo charts >$GATES/index.html; busybox httpd -f -h $GATES -p `+address+` & idle`).restart("OnFailure"))
		}
		flag := "Worker-0:" + port + ":" + local
		answers := func() bool {
			return f.launch(f.prepare("busybox", "wget", "-qO-", "http://127.0.0.1:"+local)).wait().stdout == "charts\n"
		}
		id := f.detach(board("board"), "-p", flag)
		f.until("the published port", answers)
		f.contains(f.up(2, board("second"), "-p", flag).stderr, local, "in use")
		f.contains(f.up(2, board("second"), "-p", "chief-0:"+port).stderr, "chief-0", "worker-0")
		f.ok("down", id)
		f.equal("it answers afterwards", answers(), false)
	})
}

func (f *fixture) freePort() string {
	f.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
