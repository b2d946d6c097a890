const USER_INFO = /(https?:\/\/)[^\s/"']*@/g;

/** Removes the user name and password from every HTTP URL in `text`. */
export function removeUrlCredentials(text: string): string {
  return text.replaceAll(USER_INFO, "$1");
}

/** The HTTP URLs in `text` that have a user name or a password. */
export function listUrlsWithCredentials(text: string): string[] {
  return text.match(/https?:\/\/[^\s/"']*@[^\s"']*/g) ?? [];
}
