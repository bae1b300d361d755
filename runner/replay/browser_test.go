package replay

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

// browser is a tab of headless Chromium, driven over its DevTools pipe.
type browser struct {
	*testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	calls    int
	// events are the messages that answered no call.
	events []string
}

func startBrowser(t *testing.T) *browser {
	program, err := exec.LookPath("chromium")
	if err != nil {
		testhost.Unavailable(t, "chromium is not on PATH")
	}
	// Not t.TempDir: Chromium's helpers may still be writing as it is removed.
	profile, err := os.MkdirTemp("", "tfrun-chromium-")
	must(t, err)
	cmd := exec.Command(program, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND", "--hide-scrollbars", "--remote-debugging-pipe", "--user-data-dir="+profile)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	input, commands, err := os.Pipe()
	must(t, err)
	replies, output, err := os.Pipe()
	must(t, err)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{input, output}, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(os.Environ(), "HOME="+profile, "TMPDIR="+profile)
	must(t, cmd.Start())
	_, _ = input.Close(), output.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _, _, _ = cmd.Wait(), commands.Close(), replies.Close(), os.RemoveAll(profile)
	})
	must(t, replies.SetReadDeadline(time.Now().Add(5*time.Minute)))

	b := &browser{T: t, commands: commands, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", object{"url": "about:blank"})["targetId"]
	b.session = b.call("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"].(string)
	for _, domain := range []string{"Page", "Network", "Log", "Runtime"} {
		b.call(domain+".enable", object{})
	}
	b.call("Emulation.setDeviceMetricsOverride", object{"width": 1280, "height": 640, "deviceScaleFactor": 1, "mobile": false})
	return b
}

func (b *browser) call(method string, params object) object {
	b.Helper()
	b.calls++
	command := object{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	text, _ := json.Marshal(command)
	_, err := b.commands.Write(append(text, 0))
	must(b, err)
	for {
		text, err := b.replies.ReadBytes(0)
		must(b, err)
		var reply struct {
			ID            int
			Result, Error object
		}
		must(b, json.Unmarshal(text[:len(text)-1], &reply))
		if reply.ID != b.calls {
			b.events = append(b.events, string(text))
		} else if reply.Error != nil || reply.Result["exceptionDetails"] != nil {
			b.Fatalf("%s: %s", method, text)
		} else {
			return reply.Result
		}
	}
}

func (b *browser) eval(expression string) any {
	b.Helper()
	return b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true, "awaitPromise": true})["result"].(object)["value"]
}

func (b *browser) show(report *Report) {
	file, err := os.Create(filepath.Join(b.TempDir(), "page.html"))
	must(b, err)
	must(b, WriteHTML(file, report))
	must(b, file.Close())
	b.call("Page.navigate", object{"url": "file://" + file.Name()})
	for b.eval("document.readyState + location.pathname") != "complete"+file.Name() {
		time.Sleep(20 * time.Millisecond)
	}
}

// click presses the mouse in the middle of an element.
func (b *browser) click(selector string) {
	b.Helper()
	point := b.eval(`{ const e = document.querySelector('` + selector + `'); e.scrollIntoView({block: "center"});
		const r = e.getBoundingClientRect(); [r.x + r.width / 2, r.y + r.height / 2] }`).([]any)
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", object{"type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1})
	}
}
