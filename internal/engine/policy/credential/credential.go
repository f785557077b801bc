// Package credential finds credentials of well-known formats: private keys, API tokens and payment card numbers.
//
// A search takes linear time and does not allocate. It decodes JSON escapes and percent-escapes, but no other
// encoding, such as base64.
package credential

// Kind names a credential format for an approver, such as "AWS access key". It never contains the credential.
type Kind string

// Find returns the kind of one credential in text, which may be or contain JSON and URLs.
//
// It does not parse JSON, because a format can span tokens: a key is the label of an AWS secret key, and an array
// can hold the lines of a private key.
func Find(text []byte) (kind Kind, found bool) {
	kind, found = scanRange(text, 0, len(text))
	if found || !needsDecoding(text) {
		return kind, found
	}
	return scanDecoded(text)
}
