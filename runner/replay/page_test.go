package replay

import (
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var screenshots = flag.String("screenshots", "", "write pictures of the page to this directory")

const markup = `</pre><script>window.ran = true</script><img src="x.png" onerror="window.ran = true">`

// gang is a job whose worker 5 runs out of memory, and takes the others down.
func gang(workers int) *cluster {
	c := newCluster(workers, "Never", 612)
	for i := range workers {
		state, log := exited(1, "Error", 640+i*7%50), "step 1180 loss 0.412\nstep 1190 loss 0.409\n"
		if i == 5 {
			state, log = exited(137, "OOMKilled", 610), log+"loading shard 17 of 64 (41.2 GiB)"
		} else {
			log += "UnavailableError: failed to connect to train-worker-5.ml.svc:2222: Connection refused"
		}
		c.pod(i, strings.Replace(state, at(1), at(8+i*13%40), 1), fmt.Sprintf("spec: {nodeName: gpu-%d}", i/4)).log(i, log).
			event(i, 0, "Scheduled", fmt.Sprintf("Successfully assigned ml/train-worker-%d to gpu-%d", i, i/4))
	}
	return c
}

// themes gives the page's background in the light theme and in the dark one.
func (b *browser) themes(name string) (backgrounds []any) {
	for _, theme := range []string{"light", "dark"} {
		b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": theme}}})
		backgrounds = append(backgrounds, b.eval("getComputedStyle(document.body).backgroundColor"))
		if *screenshots != "" {
			picture, err := base64.StdEncoding.DecodeString(b.call("Page.captureScreenshot", object{})["data"].(string))
			must(b, err)
			must(b, os.WriteFile(filepath.Join(*screenshots, name+"-"+theme+".png"), picture, 0o644))
		}
	}
	return backgrounds
}

func TestPage(t *testing.T) {
	b := startBrowser(t)
	shown := func() string { return b.eval(`document.querySelector("aside").innerText`).(string) }

	b.show(gang(64).log(40, "only worker 40 says "+markup).event(40, 3, "Odd", markup).open(t).Report)
	equal(t, "the bars that are drawn", b.eval(`[...document.querySelectorAll(".lane .bar")].filter(e => {
		const r = e.getBoundingClientRect(); return r.width > 100 && r.height > 5 && getComputedStyle(e).fill != "rgb(0, 0, 0)" }).length`), 64.0)
	equal(t, "the lanes with a first failure", b.eval(`[...document.querySelectorAll(".bar.first")].map(e => e.closest(".lane").dataset.replica)`), []any{"worker-5"})
	equal(t, "that it fits the window's width", b.eval("document.documentElement.scrollWidth <= innerWidth"), true)
	contains(t, shown(), "worker-5", "loading shard 17")
	lacks(t, shown(), "only worker 40")

	b.click(`[data-replica="worker-40"] .bar`)
	contains(t, shown(), "only worker 40 says "+markup, "Odd: "+markup)
	lacks(t, shown(), "loading shard 17")
	equal(t, "that the log is in view", b.eval(`{ const r = document.querySelector(".log.open").getBoundingClientRect(); r.top >= 0 && r.bottom <= innerHeight }`), true)
	equal(t, "what the log's markup made", b.eval(`[!!window.ran, document.scripts.length, document.images.length]`), []any{false, 1.0, 0.0})
	if backgrounds := b.themes("64"); backgrounds[0] == backgrounds[1] {
		t.Errorf("both themes have the background %v", backgrounds[0])
	}
	events := strings.Join(b.events, "\n")
	equal(t, "the requests", strings.Count(events, `"Network.requestWillBeSent"`), 1)
	lacks(t, events, "Log.entryAdded", "Runtime.exceptionThrown")
	equal(t, "that the policy lets another script run", b.eval(`{ const s = document.createElement("script");
		s.textContent = "window.ran = true"; document.body.append(s); !!window.ran }`), false)

	small := gang(8).open(t).Report
	small.Origin = "train-dump"
	b.show(small)
	b.themes("8")
	b.show(open(t, recorded+"/onfailure-backoff2").Report)
	equal(t, "the attempts", b.eval(`[...document.querySelectorAll(".bar")].map(e => e.classList.value)`), []any{"bar Failed first", "bar Failed", "bar Running"})
	b.themes("restarts")
}
