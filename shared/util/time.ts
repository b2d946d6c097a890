export const HOUR_S = 3600;
export const DAY_S = 24 * HOUR_S;

export function formatTime(epochMs: number): string {
  return new Date(epochMs).toISOString();
}
