// Package suggest finds the word that a user meant.
package suggest

import (
	"strings"

	"github.com/xrash/smetrics"
)

// Nearest returns the known word that is most like typed, and whether it is close.
func Nearest(typed string, known []string) (best string, near bool) {
	fold := strings.NewReplacer("-", "", "_", "")
	typed = fold.Replace(strings.ToLower(typed))
	bestScore := -1.0
	for _, word := range known {
		if score := smetrics.JaroWinkler(typed, fold.Replace(strings.ToLower(word)), 0.7, 4); score > bestScore {
			best, bestScore = word, score
		}
	}
	return best, bestScore >= 0.75
}
