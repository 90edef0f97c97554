//go:build !unix

package budget

import "math"

func maxOpenFiles() int { return math.MaxInt32 }
