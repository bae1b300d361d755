package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const gpu = "nvidia.com/gpu"

// fakeGPUs puts a stand-in nvidia-smi on the PATH, and gives the UUIDs of its
// cards, which no other test has. A line of "UUID PID NAME" in bin/gpu-programs
// makes one busy.
func (f *fixture) fakeGPUs(count int) (uuids []string) {
	for range count {
		var b [16]byte
		_, _ = rand.Read(b[:])
		uuids = append(uuids, fmt.Sprintf("GPU-%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]))
	}
	f.write("bin/gpus", strings.Join(uuids, "\n")+"\n")
	f.write("bin/gpu-programs", "")
	f.must(os.Symlink(filepath.Join(repository, "runner/internal/e2e/testdata/nvidia-smi.sh"), f.path("bin/nvidia-smi")))
	return uuids
}

func TestGPUsAreHandedOutByUUID(t *testing.T) {
	onBoth(t, func(f *fixture) {
		uuids := f.fakeGPUs(3)
		f.setenv("NVIDIA_VISIBLE_DEVICES=all")
		const script = `echo "$NVIDIA_VISIBLE_DEVICES"; mark $REPLICA; `
		f.up(0, job("cards",
			role("Chief", 1, script+"await ps-0; await worker-0").limit(gpu, "2"),
			role("Worker", 1, script+"idle").limit(gpu, "1"),
			role("PS", 1, script+"idle"),
		))

		s := f.status("cards")
		var given []string
		for name, count := range map[string]int{"chief-0": 2, "worker-0": 1} {
			cards := s.replica(name).GPUs
			f.equal(name+"'s number of GPUs", len(cards), count)
			f.equal("what "+name+" sees", f.ok("logs", "cards", name), strings.Join(cards, ",")+"\n")
			given = append(given, cards...)
		}
		f.equal("the GPUs given", slices.Sorted(slices.Values(given)), slices.Sorted(slices.Values(uuids)))
		f.equal("ps-0's GPUs", s.replica("ps-0").GPUs, []string{})
		f.equal("what ps-0 sees", f.ok("logs", "cards", "ps-0"), "void\n")
	})
}

func TestDoctorLooksForTheContainerToolkit(t *testing.T) {
	const fix = "install the NVIDIA Container Toolkit"
	f := onDocker(t)
	_, absent := exec.LookPath("nvidia-container-runtime-hook")
	warns := func() bool { return strings.Contains(f.doctor(0, "warning"), fix) }
	f.fakeGPUs(1)
	f.equal("a warning without the hook", warns(), absent != nil)
	f.must(os.Symlink(f.host.GPUHook(), f.path("bin/nvidia-container-runtime-hook")))
	f.equal("a warning with the hook", warns(), false)
}

func TestMoreGPUsThanExist(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.fakeGPUs(2)
		f.contains(f.up(3, job("greedy", role("Worker", 3, "true").limit(gpu, "1"))).stderr, gpu)
		f.equal("runs", f.ps("-a"), []string{})
	})
}
