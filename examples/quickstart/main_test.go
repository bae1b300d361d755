package main

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func freeAddresses(t *testing.T, count int) (addresses []string) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

func numbersAfter(label, text string) (numbers []float64) {
	for _, match := range regexp.MustCompile(label+` ([0-9.]+)`).FindAllStringSubmatch(text, -1) {
		number, _ := strconv.ParseFloat(match[1], 64)
		numbers = append(numbers, number)
	}
	return numbers
}

func TestJobConverges(t *testing.T) {
	addresses := freeAddresses(t, 4)
	ctx, stop := context.WithCancel(t.Context())
	start := func(group *sync.WaitGroup, role string, index int) *bytes.Buffer {
		cfg := config{Cluster: map[string][]string{"ps": addresses[:2], "worker": addresses[2:]}}
		cfg.Task.Type, cfg.Task.Index = role, index
		tfConfig, err := json.Marshal(cfg)
		if err != nil {
			t.Fatal(err)
		}
		var out bytes.Buffer
		group.Go(func() {
			if err := run(ctx, string(tfConfig), &out); err != nil {
				t.Errorf("%s %d: %v", role, index, err)
			}
		})
		return &out
	}
	var workers, servers sync.WaitGroup
	outputs := []*bytes.Buffer{start(&workers, "worker", 0), start(&workers, "worker", 1)}
	start(&servers, "ps", 0)
	start(&servers, "ps", 1)
	workers.Wait()
	stop()
	servers.Wait()

	for index, out := range outputs {
		losses := numbersAfter("loss", out.String())
		if !strings.Contains(out.String(), "16000 of 32000") || len(losses) != epochs || losses[epochs-1] >= losses[0] {
			t.Errorf("worker %d printed:\n%s", index, out)
		}
	}
	if scores := numbersAfter("held-out accuracy", outputs[0].String()); len(scores) != 1 || scores[0] < goodAccuracy {
		t.Errorf("worker 0 printed:\n%s", outputs[0])
	}
}

func TestGradientIsTheSlopeOfTheLoss(t *testing.T) {
	const step = 1e-6
	params, batch := initialParams(), spirals(8, 3)
	loss, gradient := backpropagate(params, batch)
	for i := range params {
		params[i] += step
		moved, _ := backpropagate(params, batch)
		params[i] -= step
		if slope := (moved - loss) / step; math.Abs(slope-gradient[i]) > 1e-4 {
			t.Errorf("parameter %d: gradient %g, slope %g", i, gradient[i], slope)
		}
	}
}

func TestBadConfig(t *testing.T) {
	const cluster = `{"cluster":{"ps":["a:1"],"worker":["b:1"],"chief":["c:1"]},`
	for tfConfig, want := range map[string]string{
		"":                               "not set",
		"{":                              "JSON",
		`{"cluster":{"worker":["b:1"]}}`: "at least one PS",
		cluster + `"task":{"type":"ps","index":1}}`: "no ps 1",
		cluster + `"task":{"type":"chief"}}`:        "no part for a chief",
	} {
		if err := run(t.Context(), tfConfig, t.Output()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want an error with %q", tfConfig, err, want)
		}
	}
}
