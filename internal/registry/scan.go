package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/ref"
	"github.com/airlift/airlift/internal/registry/oci"
)

// Harbor's words for an image that its scanner hasn't finished with.
var notScannedYet = regexp.MustCompile(`without vulnerability scanning|"(Pending|Running|Scheduled)\W+status of vulnerability scanning`)

func (e *statusError) violatesPolicy() bool {
	return e.status == http.StatusPreconditionFailed && strings.Contains(e.text, "PROJECTPOLICYVIOLATION")
}

func (e *statusError) awaitsScan() bool {
	return e.violatesPolicy() && notScannedYet.MatchString(e.text)
}

// ReadBack is Manifest for one that was just pushed. Harbor may withhold that until it has been
// scanned, so this waits for as long as the scanner gets through some image every five minutes.
func (c *Client) ReadBack(ctx context.Context, name ref.Ref) (oci.Manifest, error) {
	h, patience := c.host(name.Registry), c.options.Timing.Outage/2
	for waited := false; ; waited = true {
		m, err := c.Manifest(ctx, name)
		if status, ok := errors.AsType[*statusError](err); !ok || !status.awaitsScan() {
			if waited {
				h.locked(func() { h.lastScan = time.Now() })
			}
			return m, err
		}
		var first bool
		var idle time.Duration
		h.locked(func() {
			first = h.lastScan.IsZero()
			if first {
				h.lastScan = time.Now()
			}
			idle = time.Since(h.lastScan)
		})
		if first {
			c.options.Notice(fmt.Sprintf("%s serves no image before it is scanned: waiting up to %s for each scan", h.name, patience))
		}
		if idle > patience && waited {
			return m, err
		}
		if err := sleep(ctx, 15*c.options.Timing.Backoff); err != nil {
			return m, err
		}
	}
}

func policyRefusal(host, said string, e *statusError) *problem.Error {
	if e.awaitsScan() {
		return problem.New(problem.Refused, "%s holds the image, but serves it only once it is scanned, and no scan has ended: %s", host, said).
			Next("Scan it, or have the project scan images on push. Then run this again.")
	}
	return problem.New(problem.Refused, "%s holds the image, but its policy forbids pulling it, for nodes too: %s", host, said).
		Next("Use a mended image, or have the project's administrator allow this one.")
}
