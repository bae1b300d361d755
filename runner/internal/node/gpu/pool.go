package gpu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Pool keeps the cards that a value of CUDA_VISIBLE_DEVICES names, in its order.
// An index is nvidia-smi's, and a GPU that is sliced stands for all its slices.
// The empty value names none, so an unset variable is for the caller to tell apart.
func Pool(cards []Card, value string) ([]Card, error) {
	var pool []Card
	for entry := range strings.SplitSeq(value, ",") {
		entry = strings.Trim(entry, " \t\r\n\"'")
		if entry == "" {
			continue
		}
		// As for CUDA, the list ends here.
		if slices.Contains([]string{"-1", "nodevfiles", "none", "void"}, strings.ToLower(entry)) {
			break
		}
		named, problem := lookUp(cards, entry)
		if problem != "" {
			return nil, fmt.Errorf("CUDA_VISIBLE_DEVICES: %.100q %s; use indexes or UUIDs from `nvidia-smi -L`, or unset it to draw on all GPUs", entry, problem)
		}
		for _, card := range named {
			if !slices.Contains(pool, card) {
				pool = append(pool, card)
			}
		}
	}
	return pool, nil
}

func lookUp(cards []Card, entry string) (named []Card, problem string) {
	index, notIndex := strconv.Atoi(entry)
	var exact []Card
	owners := map[string]bool{}
	for _, card := range cards {
		if notIndex == nil && index == card.Index || card.Parent != "" && entry == fmt.Sprintf("%d:%d", card.Index, card.Slice) {
			exact = append(exact, card)
			continue
		}
		for _, uuid := range []string{card.UUID, card.Parent} {
			switch {
			case strings.EqualFold(uuid, entry):
				exact = append(exact, card)
			case strings.Contains(entry, "-") && strings.HasPrefix(strings.ToLower(uuid), strings.ToLower(entry)):
				named, owners[uuid] = append(named, card), true
			}
		}
	}
	switch {
	case len(exact) > 0:
		return exact, ""
	case len(owners) == 0:
		return nil, "is no GPU that can be used on this machine"
	case len(owners) > 1:
		return nil, "is the start of several UUIDs"
	}
	return named, ""
}
