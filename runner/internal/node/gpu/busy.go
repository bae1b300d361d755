package gpu

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

const appsQuery = "--query-compute-apps=gpu_uuid,pid"

// app is a process that computes on a GPU. Its pid is 0 if it isn't known.
type app struct {
	uuid, name string
	pid        int
}

// Busy describes, by UUID, the cards on which some program computes: "python
// (pid 12)". Of several on a card it names the lowest pid, so that the words
// last. tfrun's own replicas are among the programs.
func Busy(ctx context.Context, shell Shell, cards []Card) (map[string]string, error) {
	busy := map[string]string{}
	if len(cards) == 0 {
		return busy, nil
	}
	output, err := query(ctx, shell, appsQuery)
	if err != nil {
		return nil, broken(err, output)
	}
	apps := slices.DeleteFunc(parseApps(output), func(a app) bool { return !slices.ContainsFunc(cards, a.mayUse) })
	if len(apps) == 0 {
		return busy, nil
	}
	slices.SortStableFunc(apps, func(a, b app) int { return cmp.Compare(a.pid, b.pid) })

	// Names and slices only refine the answer, so these two calls may fail.
	output, _ = query(ctx, shell, appsQuery+",process_name")
	names := map[int]string{}
	for _, a := range parseApps(output) {
		names[a.pid] = a.name
	}
	var detail string
	if slices.ContainsFunc(apps, func(a app) bool { return slices.ContainsFunc(cards, a.usesParent) }) {
		detail, _ = ask(ctx, shell, "-q", "-x")
	}
	slicesOf := parseDetail(detail)

	for _, card := range cards {
		for _, a := range apps {
			// A program whose slice isn't known may be on any.
			used, known := slicesOf[app{uuid: a.uuid, pid: a.pid}]
			if a.mayUse(card) && (!known || slices.Contains(used, card.Slice)) {
				busy[card.UUID] = cmp.Or(names[a.pid], "a program")
				if a.pid > 0 {
					busy[card.UUID] += fmt.Sprintf(" (pid %d)", a.pid)
				}
				break
			}
		}
	}
	return busy, nil
}

func (a app) usesParent(card Card) bool { return a.uuid == card.Parent }

func (a app) mayUse(card Card) bool { return a.uuid == card.UUID || a.usesParent(card) }

func parseApps(output string) []app {
	var apps []app
	for _, fields := range rows(output) {
		if len(fields) < 2 || !uuidForm.MatchString(fields[0]) {
			continue
		}
		a := app{uuid: fields[0]}
		a.pid, _ = strconv.Atoi(fields[1])
		if name := strings.Join(fields[2:], ", "); isKnown(name) {
			a.name = oneLine(path.Base(name))
		}
		apps = append(apps, a)
	}
	return apps
}

// parseDetail reads from nvidia-smi's XML the slices that each process is on.
// The CSV names only their parent.
func parseDetail(detail string) map[app][]int {
	type instance struct {
		GPU     string `xml:"gpu_instance_id"`
		Compute string `xml:"compute_instance_id"`
	}
	var log struct {
		GPUs []struct {
			UUID   string `xml:"uuid"`
			Slices []struct {
				instance
				Index int `xml:"index"`
			} `xml:"mig_devices>mig_device"`
			Processes []struct {
				instance
				PID int `xml:"pid"`
			} `xml:"processes>process_info"`
		} `xml:"gpu"`
	}
	if xml.Unmarshal([]byte(detail), &log) != nil {
		return nil
	}
	used := map[app][]int{}
	for _, g := range log.GPUs {
		for _, process := range g.Processes {
			for _, slice := range g.Slices {
				if key := (app{uuid: g.UUID, pid: process.PID}); slice.instance == process.instance {
					used[key] = append(used[key], slice.Index)
				}
			}
		}
	}
	return used
}
