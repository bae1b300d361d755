// Package gpu finds a machine's NVIDIA cards, and the programs that use them, through nvidia-smi.
package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Card is what one replica can be given: a whole GPU, or a MIG slice of one.
type Card struct {
	// Index is nvidia-smi's; a slice has its parent's.
	Index int
	// UUID is the index in digits where the driver reports no UUID.
	UUID string
	Name string
	// MemoryMiB is 0 if it isn't known.
	MemoryMiB int64
	// Parent is the UUID of a slice's GPU, and Slice is its number there.
	Parent string
	Slice  int
}

const (
	cardsQuery = "--query-gpu=index,uuid,name,pci.bus_id,memory.total,compute_mode"
	// A card that needs a reset says so in place of its pstate, and answers the rest as usual.
	fullQuery = cardsQuery + ",mig.mode.current,pstate"
)

var (
	uuidForm   = regexp.MustCompile(`^\w[\w/-]*$`)
	busForm    = regexp.MustCompile(`^[[:xdigit:]]+:[[:xdigit:]]+:[[:xdigit:]]+\.[[:xdigit:]]+$`)
	parentLine = regexp.MustCompile(`^\s*GPU\s+(\d+):`)
	sliceLine  = regexp.MustCompile(`^\s*MIG\s+(\S+)\s+Device\s+(\d{1,4}):\s*\(UUID:\s*(\w[\w/-]*)\)`)
	sliceSize  = regexp.MustCompile(`g\.(\d{1,6})gb`)
)

var errNoList = errors.New("its answer is no list of working cards")

// Discover lists the cards that can compute. A machine without nvidia-smi has
// none; one whose driver is broken gives an error.
func Discover(ctx context.Context, shell Shell) ([]Card, error) {
	output, err := query(ctx, shell, fullQuery)
	if err != nil && strings.Contains(fmt.Sprint(output, err), "not a valid field") {
		// The driver is older than MIG.
		output, err = query(ctx, shell, cardsQuery)
	}
	gpus := parseGPUs(output)
	switch words := fmt.Sprint(output, err); {
	case mentionsLostCard(words):
		// The other cards may still be listed, or "No devices were found" may follow.
		return nil, broken(cmp.Or(err, errNoList), output)
	case isMissing(err), len(gpus) == 0 && strings.Contains(words, "No devices were found"):
		return nil, nil
	case err != nil:
		return nil, broken(err, output)
	}
	gpus = slices.DeleteFunc(gpus, func(g physical) bool { return g.faulty })
	if len(gpus) == 0 && strings.TrimSpace(output) != "" {
		return nil, broken(errNoList, output)
	}

	var listing string
	if slices.ContainsFunc(gpus, func(g physical) bool { return g.sliced }) {
		if listing, err = ask(ctx, shell, "-L"); err != nil {
			return nil, broken(err, listing)
		}
	}
	var cards []Card
	for _, g := range gpus {
		found := []Card{g.Card}
		if g.sliced {
			found = parseSlices(listing, g.Card)
		}
		for _, card := range found {
			if !g.prohibited && !slices.ContainsFunc(cards, func(c Card) bool { return c.UUID == card.UUID }) {
				cards = append(cards, card)
			}
		}
	}
	return cards, nil
}

// physical is a row of fullQuery, or of cardsQuery.
type physical struct {
	Card
	sliced, prohibited, faulty bool
}

// parseGPUs skips the lines that are no rows, such as warnings.
func parseGPUs(output string) []physical {
	var gpus []physical
	for _, fields := range rows(output) {
		index, err := strconv.Atoi(fields[0])
		if err != nil || index < 0 || len(fields) < 2 {
			continue
		}
		g := physical{Card: Card{Index: index, UUID: fields[1]}}
		if !isKnown(g.UUID) {
			g.UUID = strconv.Itoa(index)
		}
		if uuidForm.MatchString(g.UUID) {
			g.describe(fields[2:])
			gpus = append(gpus, g)
		}
	}
	return gpus
}

// describe reads the fields from the name on, as far as there are any.
func (g *physical) describe(fields []string) {
	// A name may have commas. It ends at the bus id, or else five fields from the end.
	end := slices.IndexFunc(fields, busForm.MatchString)
	hasBus := end >= 0 || len(fields) >= 5
	if end < 0 {
		end = min(max(len(fields)-5, 1), len(fields))
	}
	if name := oneLine(strings.Join(fields[:end], ", ")); isKnown(name) {
		g.Name = name
	}
	rest := fields[end:]
	if hasBus {
		rest = rest[1:]
	}
	if len(rest) > 0 {
		if memory, err := strconv.ParseUint(strings.TrimSuffix(rest[0], " MiB"), 10, 32); err == nil {
			g.MemoryMiB = int64(memory)
		}
	}
	g.sliced, g.prohibited = slices.Contains(rest, "Enabled"), slices.Contains(rest, "Prohibited")
	g.faulty = slices.Contains(rest, "["+needsReset+"]")
}

// parseSlices finds a GPU's slices in the output of nvidia-smi -L.
func parseSlices(listing string, parent Card) []Card {
	var cards []Card
	under := false
	for line := range strings.Lines(listing) {
		if m := parentLine.FindStringSubmatch(line); m != nil {
			under = m[1] == strconv.Itoa(parent.Index)
		}
		if m := sliceLine.FindStringSubmatch(line); m != nil && under {
			card := Card{Index: parent.Index, UUID: m[3], Name: oneLine(parent.Name + " MIG " + m[1]), Parent: parent.UUID}
			card.Slice, _ = strconv.Atoi(m[2])
			// The profile's name has the memory, rounded up.
			if size := sliceSize.FindStringSubmatch(m[1]); size != nil {
				gibibytes, _ := strconv.ParseInt(size[1], 10, 64)
				card.MemoryMiB = gibibytes << 10
			}
			cards = append(cards, card)
		}
	}
	return cards
}
