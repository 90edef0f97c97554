package backend

import (
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	// minKeyBytes is the shortest key that Standard Webhooks allows.
	minKeyBytes  = 24
	secretRecipe = "make one with: echo whsec_$(openssl rand -base64 32)"
)

// A Keyring holds one key for each secret: two while they are being rotated.
type Keyring []*standardwebhooks.Webhook

func parseSecrets(secrets []string, log *slog.Logger) (Keyring, error) {
	keys := make(Keyring, len(secrets))
	for i, secret := range secrets {
		encoded, prefixed := strings.CutPrefix(secret, "whsec_")
		key, err := standardwebhooks.NewWebhook(secret)
		if err != nil || !prefixed {
			return nil, fmt.Errorf("secret %d of %d is not whsec_ followed by base64; %s", i+1, len(secrets), secretRecipe)
		}
		if size := base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(encoded, "="))); size < minKeyBytes {
			log.Warn(fmt.Sprintf("a webhook secret under %d bytes may be guessed from a signed request; %s", minKeyBytes, secretRecipe),
				"secret", i+1, "bytes", size)
		}
		keys[i] = key
	}
	return keys, nil
}

// sign sets the Standard Webhooks headers. An empty keyring leaves out the
// signature, but not the id, which a backend needs to deduplicate.
func (keys Keyring) sign(header http.Header, id string, body []byte) error {
	now := time.Now()
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if len(keys) == 0 {
		return nil
	}
	signatures := make([]string, len(keys))
	for i, key := range keys {
		signature, err := key.Sign(id, now, body)
		if err != nil {
			return fmt.Errorf("signing the request: %w", err)
		}
		signatures[i] = signature
	}
	header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return nil
}
