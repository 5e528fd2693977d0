// Package glob matches the patterns that users write for images and for rules. Unlike path.Match,
// a star crosses slashes and dots, and no pattern is malformed.
package glob

// Match reports whether all of text matches pattern, in which * is any text and ? is any one byte.
func Match(pattern, text string) bool {
	// Most patterns fail on their last character, which spares the search that a leading star needs.
	if last := len(pattern) - 1; last >= 0 && text != "" && pattern[last] != '*' && pattern[last] != '?' && pattern[last] != text[len(text)-1] {
		return false
	}
	p, t, star, resume := 0, 0, -1, 0
	for t < len(text) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, t
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == text[t]):
			p++
			t++
		case star >= 0:
			resume++
			p, t = star+1, resume
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// MatchAny reports whether text matches one of the patterns.
func MatchAny(patterns []string, text string) bool {
	for _, pattern := range patterns {
		if Match(pattern, text) {
			return true
		}
	}
	return false
}
