"""The installed app's icon: a viewfinder around a plate."""

import cv2
import numpy as np

_SIDE, _BLUE, _WHITE = 1024, (170, 85, 20), (255, 255, 255)


def icon(side: int) -> bytes:
    """A PNG. Its marks keep to the circle that no phone's mask cuts."""
    picture = np.full((_SIDE, _SIDE, 3), _BLUE, np.uint8)
    corner = np.array([[-250, -110], [-250, -250], [-110, -250]])
    corners = [corner * (x, y) + _SIDE // 2 for x in (-1, 1) for y in (-1, 1)]
    cv2.polylines(picture, corners, False, _WHITE, 48, cv2.LINE_AA)
    cv2.rectangle(picture, (342, 452), (682, 572), _WHITE, cv2.FILLED)
    small = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
    return cv2.imencode(".png", small)[1].tobytes()
