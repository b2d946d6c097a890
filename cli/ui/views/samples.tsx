import type { ShowResponse, Spectrogram } from "../../../shared/client/support.ts";
import { formatCount, formatDecimal } from "../../format.ts";
import { encodePngDataUrl } from "../spectrogram-png.ts";
import { PropertyList, type View } from "./components.tsx";

export function Samples({ record_count, samples }: ShowResponse): View {
  return (
    <div id="sample-list" class="stack">
      <p class="muted small">{`${samples.length} of ${formatCount(record_count, "record")}`}</p>
      <div class="samples">
        {samples.map(({ id, labels, captions, spectrogram }) => (
          <figure class="stack">
            {spectrogram && (
              <img src={encodePngDataUrl(spectrogram)} alt={`Spectrogram of ${id}`} />
            )}
            <figcaption class="stack">
              <div>
                <h3>{id}</h3>
                <p class="muted small">{spectrogram && describeAxes(spectrogram)}</p>
              </div>
              {captions.map(({ name, text }) => (
                <p class="small">
                  <span class="muted">{name}:</span> {text}
                </p>
              ))}
              <PropertyList entries={labels.map(({ name, text }) => [name, text])} />
            </figcaption>
          </figure>
        ))}
      </div>
    </div>
  );
}

function describeAxes({ time_s, frequency_hz }: Spectrogram): string {
  if (!time_s || !frequency_hz) return "x: time, y: frequency";
  const durationMs = formatDecimal((time_s[1] - time_s[0]) * 1000);
  const bandwidthKhz = formatDecimal((frequency_hz[1] - frequency_hz[0]) / 1000);
  return `x: ${durationMs} ms, y: ${bandwidthKhz} kHz`;
}
