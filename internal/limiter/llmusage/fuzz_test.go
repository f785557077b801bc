package llmusage

import (
	"slices"
	"testing"
)

func FuzzUsageIsIndependentOfChunkSize(f *testing.F) {
	f.Add([]byte(usageChunk), false, uint8(0))
	f.Add([]byte(formatEvents(chatChunk, usageChunk, "[DONE]")), true, uint8(2))
	f.Add([]byte(formatEvents(messageStart, `{"type":"message_delta","usage":{"output_tokens":20}}`, `{"type":"message_stop"}`)), true, uint8(6))
	f.Fuzz(func(t *testing.T, body []byte, isEventStream bool, chunkSize uint8) {
		whole, chunked := &Parser{isEventStream: isEventStream}, &Parser{isEventStream: isEventStream}
		whole.Parse(body)
		for chunk := range slices.Chunk(body, int(chunkSize)+1) {
			chunked.Parse(chunk)
		}
		expectedCount, expectedIsComplete := whole.Tokens(true)
		if count, isComplete := chunked.Tokens(true); count != expectedCount || isComplete != expectedIsComplete || count < 0 || count > MaxCount {
			t.Errorf("Tokens = %d, %t in chunks, and %d, %t in one call", count, isComplete, expectedCount, expectedIsComplete)
		}
	})
}
