package gpu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
)

const (
	twoCards = `0, GPU-aa11, NVIDIA A100, 00000000:07:00.0, 40960, Default, Disabled, P0
1, GPU-aa22, NVIDIA A100, 00000000:0F:00.0, 40960, Default, Enabled, P0
`
	listing = `GPU 0: NVIDIA A100 (UUID: GPU-aa11)
GPU 1: NVIDIA A100 (UUID: GPU-aa22)
  MIG 3g.20gb     Device  0: (UUID: MIG-bb11)
  MIG 1g.5gb+me   Device  1: (UUID: MIG-GPU-aa22/9/0)
`
	detail = `<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log><gpu id="00000000:0F:00.0"><uuid>GPU-aa22</uuid><mig_devices>
<mig_device><index>0</index><gpu_instance_id>2</gpu_instance_id><compute_instance_id>0</compute_instance_id></mig_device>
<mig_device><index>1</index><gpu_instance_id>9</gpu_instance_id><compute_instance_id>0</compute_instance_id></mig_device>
</mig_devices><processes>
<process_info><gpu_instance_id>9</gpu_instance_id><compute_instance_id>0</compute_instance_id><pid>7</pid></process_info>
</processes></gpu></nvidia_smi_log>`
)

var machine = []Card{
	{Index: 0, UUID: "GPU-aa11", Name: "NVIDIA A100", MemoryMiB: 40960},
	{Index: 1, UUID: "MIG-bb11", Name: "NVIDIA A100 MIG 3g.20gb", MemoryMiB: 20480, Parent: "GPU-aa22"},
	{Index: 1, UUID: "MIG-GPU-aa22/9/0", Name: "NVIDIA A100 MIG 1g.5gb+me", MemoryMiB: 5120, Parent: "GPU-aa22", Slice: 1},
}

// answers are nvidia-smi's by its first argument. It refuses any other.
type answers map[string]string

func (a answers) shell(_ context.Context, argv ...string) ([]byte, error) {
	if out, ok := a[argv[1]]; ok {
		return []byte(out), nil
	}
	return []byte(`Field "x" is not a valid field to query.`), errors.New("exit status 2")
}

func TestDiscover(t *testing.T) {
	for name, tc := range map[string]struct {
		answers answers
		want    []Card
	}{
		"MIG":                {answers{fullQuery: twoCards, "-L": listing}, machine},
		"MIG with no slices": {answers{fullQuery: twoCards, "-L": "GPU 1: A100 (UUID: GPU-aa22)"}, machine[:1]},
		"CRLF and warnings": {answers{
			fullQuery: strings.ReplaceAll("WARNING: infoROM is corrupted, at gpu 0\n\n"+twoCards, "\n", "\r\n"), "-L": strings.ReplaceAll(listing, "\n", "\r\n"),
		}, machine},
		"unknown values": {answers{fullQuery: "0, GPU-1, GB10, [N/A], [N/A], N/A, [Insufficient Permissions], [N/A]\n1, [N/A], [N/A], [N/A], 8, Default, N/A, P8"},
			[]Card{{UUID: "GPU-1", Name: "GB10"}, {Index: 1, UUID: "1", MemoryMiB: 8}}},
		"commas in a name": {answers{fullQuery: "0, GPU-1, Big, Fast, 0000:01:00.0, 8, Default, [N/A], P8\n1, GPU-2, A, B, [N/A], 9, Default, [N/A], P8"},
			[]Card{{UUID: "GPU-1", Name: "Big, Fast", MemoryMiB: 8}, {Index: 1, UUID: "GPU-2", Name: "A, B", MemoryMiB: 9}}},
		"a driver older than MIG": {answers{cardsQuery: "0, GPU-1, K80, 0000:01:00.0, 8, Default"}, []Card{{UUID: "GPU-1", Name: "K80", MemoryMiB: 8}}},
		"short rows":              {answers{fullQuery: "0,GPU-1\n1, GPU-2, T4, 8 MiB"}, []Card{{UUID: "GPU-1"}, {Index: 1, UUID: "GPU-2", Name: "T4", MemoryMiB: 8}}},
		"computing is prohibited": {answers{fullQuery: "0, GPU-1, T4, 0000:01:00.0, 8, Prohibited, [N/A], P8"}, nil},
		"a Jetson":                {answers{fullQuery: "0, 54d0-aa, Orin (nvgpu), [N/A], [N/A], [Not Supported], [N/A], [N/A]"}, []Card{{UUID: "54d0-aa", Name: "Orin (nvgpu)"}}},
		"one card needs a reset": {answers{fullQuery: "0, GPU-1, T4, 0000:01:00.0, 8, Default, [N/A], [GPU requires reset]\n1, GPU-2, T4, 0000:02:00.0, 8, Default, [N/A], P8"},
			[]Card{{Index: 1, UUID: "GPU-2", Name: "T4", MemoryMiB: 8}}},
		"silence": {answers{fullQuery: ""}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Discover(t.Context(), tc.answers.shell)
			if diff := cmp.Diff(tc.want, got); diff != "" || err != nil {
				t.Errorf("%v\n%s", err, diff)
			}
		})
	}
}

// install makes a script the only program on the PATH.
func install(t *testing.T, script string) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	if script == "" {
		return
	}
	if err := os.WriteFile(filepath.Join(dir, Program), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
}

func TestDiscoverOnThisMachine(t *testing.T) {
	const offTheBus = "Unable to determine the device handle for GPU0: 0000:01:00.0: Unknown Error"
	if _, err := os.Stat(wslProgram); err == nil {
		t.Skip("WSL's own nvidia-smi would answer")
	}
	for name, tc := range map[string]struct {
		script string
		cards  int
		words  []string
	}{
		"no program":           {},
		"none, by exit code":   {script: "exit 127"},
		"no devices":           {script: "echo No devices were found; exit 6"},
		"a warning on stderr":  {script: "echo 1, careful >&2; echo 0, GPU-1", cards: 1},
		"no driver":            {script: "echo NVIDIA-SMI has failed; exit 9", words: []string{"exit status 9", "has failed", "driver is installed"}},
		"a mismatch":           {script: "echo Driver/library version mismatch >&2; exit 18", words: []string{"version mismatch", "reboot"}},
		"a lost card":          {script: "echo '0, GPU-1, [GPU is lost]'", words: []string{"GPU is lost", "Xid"}},
		"a bad infoROM":        {script: "echo 0, GPU-1; echo WARNING: infoROM is corrupted at gpu 0000:01:00.0; exit 14", cards: 1},
		"one of two is lost":   {script: "echo " + offTheBus + "; echo 1, GPU-2", words: []string{"GPU0", "Xid"}},
		"the only one is lost": {script: "echo " + offTheBus + "; echo No devices were found; exit 6", words: []string{"GPU0", "Xid"}},
		"all need a reset":     {script: "echo '0, GPU-1, T4, 0000:01:00.0, 8, Default, [N/A], [GPU requires reset]'", words: []string{"--gpu-reset"}},
		"a failure with 0":     {script: "echo Failed to initialize NVML", words: []string{"Failed to initialize NVML"}},
	} {
		t.Run(name, func(t *testing.T) {
			install(t, tc.script)
			cards, err := Discover(t.Context(), Local)
			if len(cards) != tc.cards || (err == nil) != (tc.words == nil) {
				t.Fatalf("got %v, %v", cards, err)
			}
			for _, word := range tc.words {
				if !strings.Contains(err.Error(), word) {
					t.Errorf("%q is not in: %v", word, err)
				}
			}
		})
	}
}

func TestWSLOffThePath(t *testing.T) {
	shell := func(ctx context.Context, argv ...string) ([]byte, error) {
		if argv[0] != "/usr/lib/wsl/lib/nvidia-smi" {
			return nil, exec.ErrNotFound
		}
		return answers{fullQuery: twoCards, "-L": listing}.shell(ctx, argv...)
	}
	if got, err := Discover(t.Context(), shell); err != nil || !slices.Equal(got, machine) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAHangEndsWithTheContext(t *testing.T) {
	sleep, err := exec.LookPath("sleep")
	if err != nil {
		t.Fatal(err)
	}
	install(t, "exec "+sleep+" 3600")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := Discover(ctx, Local); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestBusy(t *testing.T) {
	const named = appsQuery + ",process_name"
	for name, tc := range map[string]struct {
		answers answers
		want    map[string]string
	}{
		"idle":           {answers{appsQuery: "No running processes found\n"}, map[string]string{}},
		"another's card": {answers{appsQuery: "GPU-zz, 5"}, map[string]string{}},
		"the lowest pid": {answers{appsQuery: "GPU-aa11, 30\r\nGPU-aa11, 12\r\n", named: "GPU-aa11, 12, /usr/bin/py\x1bthon\nGPU-aa11, 30, x"},
			map[string]string{"GPU-aa11": "py thon (pid 12)"}},
		"no name or pid": {answers{appsQuery: "GPU-aa11, [N/A]", named: "GPU-aa11, [N/A], [Not Found]"}, map[string]string{"GPU-aa11": "a program"}},
		"one slice":      {answers{appsQuery: "GPU-aa22, 7", "-q": detail}, map[string]string{"MIG-GPU-aa22/9/0": "a program (pid 7)"}},
		"some slice":     {answers{appsQuery: "GPU-aa22, 7"}, map[string]string{"MIG-bb11": "a program (pid 7)", "MIG-GPU-aa22/9/0": "a program (pid 7)"}},
		"a failure":      {answers{}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Busy(t.Context(), tc.answers.shell, machine)
			if diff := cmp.Diff(tc.want, got); diff != "" || (err != nil) != (tc.want == nil) {
				t.Errorf("%v\n%s", err, diff)
			}
		})
	}
}

func TestPool(t *testing.T) {
	for value, want := range map[string]string{
		"": "[]", "-1": "[]", "NoDevFiles": "[]", "0": "[0]", " 1, 0,": "[1 2 0]", "0,0": "[0]", "0,-1,1": "[0]", "1:1": "[2]",
		"GPU-aa11": "[0]", "gpu-AA1": "[0]", "GPU-aa2": "[1 2]", "MIG-bb": "[1]", "MIG-GPU-aa22/9/0": "[2]",
		"GPU-aa": "several UUIDs", "2": "is no GPU", "0,x": `"x" is no GPU`, "G": "is no GPU", "0:0": "is no GPU",
	} {
		pool, err := Pool(machine, value)
		var positions []int
		for _, card := range pool {
			positions = append(positions, slices.Index(machine, card))
		}
		if err == nil && fmt.Sprint(positions) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %s", value, positions, err, want)
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add(twoCards, listing, "GPU-aa22, 7, python", detail, "1,GPU-aa1")
	f.Add("0,\n0, GPU-1,,,,,,\n0, GPU-1, \x1b[4m, 0:0:0.0", "MIG", ",", "<a>", "-")
	f.Fuzz(func(t *testing.T, table, listing, apps, detail, visible string) {
		shell := answers{fullQuery: table, "-L": listing, appsQuery: apps, appsQuery + ",process_name": apps, "-q": detail}.shell
		cards, _ := Discover(t.Context(), shell)
		busy, err := Busy(t.Context(), shell, cards)
		if err != nil {
			t.Fatal(err)
		}
		pool, _ := Pool(cards, visible)
		for _, list := range [][]Card{cards, pool} {
			seen := map[string]bool{"": true}
			for _, card := range list {
				if seen[card.UUID] || strings.ContainsFunc(card.UUID+card.Name+busy[card.UUID], unicode.IsControl) {
					t.Fatalf("%+v, with %q, is in %+v", card, busy[card.UUID], list)
				}
				seen[card.UUID] = true
			}
		}
	})
}
