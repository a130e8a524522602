// The phone's back camera, playing in a video element.
const WANTED = { facingMode: "environment", width: { ideal: 1280 }, height: { ideal: 720 } };
const PROBLEMS = {
  NotAllowedError: "refused",
  SecurityError: "refused",
  NotFoundError: "noCamera",
};

export class Camera {
  #video;
  #onChange;
  #attempt = 0;

  // `onChange` is given the word for what went wrong, if anything did.
  constructor(video, onChange) {
    [this.#video, this.#onChange] = [video, onChange];
  }

  get isOn() {
    return Boolean(this.#video.srcObject);
  }

  async start() {
    if (!navigator.mediaDevices) return this.stop("insecure");
    const attempt = ++this.#attempt;
    try {
      const stream = await navigator.mediaDevices.getUserMedia({ video: WANTED });
      const [track] = stream.getTracks();
      if (attempt !== this.#attempt) return track.stop(); // the user has moved on
      track.onended = () => this.stop("busyCamera");
      this.#video.srcObject = stream;
      this.#onChange();
      await this.#video.play();
    } catch (error) {
      if (attempt === this.#attempt) this.stop(PROBLEMS[error.name] ?? "busyCamera");
    }
  }

  stop(problem) {
    this.#attempt++;
    for (const track of this.#video.srcObject?.getTracks() ?? []) track.stop();
    this.#video.srcObject = null;
    this.#onChange(problem);
  }
}
