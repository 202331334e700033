package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is one thing to fix, with its place and its remedy.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Key     string `json:"key,omitempty"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place += fmt.Sprintf(":%d", p.Line)
	}
	if p.Key != "" {
		place += ": " + p.Key
	}
	return place + ": " + p.Message
}

// Problems is everything wrong with a config.
type Problems []Problem

func (ps Problems) Error() string {
	if len(ps) == 1 {
		return ps[0].String()
	}
	lines := []string{fmt.Sprintf("%d problems:", len(ps))}
	for _, p := range ps {
		lines = append(lines, "  "+p.String())
	}
	return strings.Join(lines, "\n")
}

// nearest returns the choice that word is most likely a slip for, or "".
func nearest(word string, choices []string) string {
	word = strings.ReplaceAll(strings.ToLower(word), "-", "_")
	if len(word) > 64 {
		return ""
	}
	best, bestDistance := "", 3
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(word, choice)
		if min(len(word), len(choice)) >= 2 && (strings.HasPrefix(word, choice) || strings.HasPrefix(choice, word)) {
			distance = min(distance, 2)
		}
		if distance < bestDistance && distance < min(len(choice), len(word)) {
			best, bestDistance = choice, distance
		}
	}
	return best
}
