package e2e

import (
	"os"
	"strings"
	"testing"
)

// nodeReport is an item of `tfrun nodes -o json`.
type nodeReport struct {
	Name           string
	Capacity, Free map[string]string
	GPUs           []struct{ UUID, Name, Holder, Run string }
}

func (f *fixture) nodeReports() []nodeReport {
	f.Helper()
	return decode[struct{ Items []nodeReport }](f, f.ok("nodes", "-o", "json")).Items
}

// scriptedDriver makes nvidia-smi a shell script.
func (f *fixture) scriptedDriver(script string) {
	f.must(os.Chmod(f.write("bin/nvidia-smi", "#!/bin/sh\n"+script+"\n"), 0o755))
}

// cardsGiven runs a job of one replica, and gives the GPUs that its program was told of.
func (f *fixture) cardsGiven(count string, flags ...string) []string {
	f.Helper()
	f.up(0, job("cards", role("Worker", 1, `echo "$CUDA_VISIBLE_DEVICES"`).limit(gpu, count)), flags...)
	return strings.Split(strings.TrimSpace(f.ok("logs", "cards", "worker-0")), ",")
}

func TestMIGSlicesAreHandedOut(t *testing.T) {
	f := onProcess(t)
	f.scriptedDriver(`case $1 in
--query-gpu=*)
	echo '0, GPU-aaaa, NVIDIA A100, 00000000:07:00.0, 40960, [N/A], Default, Enabled'
	echo '1, GPU-bbbb, NVIDIA GB10, 00000000:0F:00.0, [N/A], [N/A], Default, [N/A]' ;;
-L)
	echo 'GPU 0: NVIDIA A100 (UUID: GPU-aaaa)'
	echo '  MIG 3g.20gb     Device  0: (UUID: MIG-a0)'
	echo '  MIG 3g.20gb     Device  1: (UUID: MIG-a1)'
	echo 'GPU 1: NVIDIA GB10 (UUID: GPU-bbbb)' ;;
esac`)
	f.equal("the capacity", f.nodeReports()[0].Capacity[gpu], "3")
	f.up(0, job("slices", role("Worker", 3, `echo "$CUDA_VISIBLE_DEVICES"`).limit(gpu, "1")).set("spec.successPolicy", "AllWorkers"))
	logs := f.ok("logs", "slices")
	f.contains(logs, "| MIG-a0\n", "| MIG-a1\n", "| GPU-bbbb\n")
	f.lacks(logs, "GPU-aaaa")
}

func TestBrokenDriverIsNotAMachineWithoutGPUs(t *testing.T) {
	f := onProcess(t)
	f.scriptedDriver("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
	f.contains(f.up(4, gpuJob("hopeful", 1)).stderr, "version mismatch", "reboot")
	f.up(4, gpuJob("hopeful", 1), "--fit")
	f.equal("runs", f.ps("-a"), []string{})
	f.up(0, job("modest", role("Worker", 1, "true")))
}

func TestGPUsThatOtherProgramsUse(t *testing.T) {
	f := onProcess(t)
	cards := f.fakeGPUs(2)
	f.write("bin/gpu-programs", cards[0]+" 4242 /usr/bin/blender\n")
	f.equal("the holder", f.nodeReports()[0].GPUs[0].Holder, "blender (pid 4242)")
	f.equal("one GPU", f.cardsGiven("1"), cards[1:])
	f.equal("with --use-busy-gpus", f.cardsGiven("2", "--use-busy-gpus"), cards)

	id := f.waiter("both", 2)
	f.contains(f.status(id).Queue.Message, "blender (pid 4242)")
	f.write("bin/gpu-programs", "")
	f.mark("both.finish")
	f.succeeds(id)
}

func TestVisibleDevicesAreThePool(t *testing.T) {
	f := onProcess(t)
	cards := f.fakeGPUs(4)
	f.setenv("CUDA_VISIBLE_DEVICES=1," + cards[3])
	f.equal("the GPUs given", f.cardsGiven("2"), []string{cards[1], cards[3]})
	f.up(3, gpuJob("greedy", 3))

	// Two runners' pools overlap in one card.
	holder := f.holder("holder", 2)
	f.setenv("CUDA_VISIBLE_DEVICES=3,2")
	f.equal("the GPU that is left", f.cardsGiven("1"), cards[2:3])
	f.ok("down", holder)

	f.setenv("CUDA_VISIBLE_DEVICES=")
	f.up(3, gpuJob("barred", 1))
	f.setenv("CUDA_VISIBLE_DEVICES=7")
	f.contains(f.up(2, gpuJob("misled", 1)).stderr, "CUDA_VISIBLE_DEVICES")
}
