import { h, svg } from './dom.js';

const paths = {
  approvals: 'M3 13h5l1.5 3h5l1.5-3h5M3 13l3-8h12l3 8v6H3z',
  runs: 'M3 12h4l3-8 4 16 3-8h4',
  tools: 'M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9',
  limits: 'M4.5 19a9 9 0 1 1 15 0M12 14l4-5',
  check: 'M5 12.5l4.5 4.5L19 7.5',
  cross: 'M6.5 6.5l11 11M17.5 6.5l-11 11',
  pause: 'M9 6v12M15 6v12',
  alert: 'M12 4l9.5 16h-19zM12 10.5v4M12 17.3v.1',
  drop: 'M12 3.5c4 4.5 6 7.7 6 10.5a6 6 0 0 1-12 0c0-2.8 2-6 6-10.5z',
  person: 'M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM5 20c1-3.3 3.3-5 7-5s6 1.7 7 5',
  reset: 'M4.5 13a7.5 7.5 0 1 0 2.2-6.3L4 9.5M4 4.5v5h5',
  download: 'M12 4v11M7.5 10.5L12 15l4.5-4.5M5 20h14',
  signOut: 'M10 4H5v16h5M10 12h10M16 8l4 4-4 4',
  eye: 'M2.5 12s3.5-6.5 9.5-6.5 9.5 6.5 9.5 6.5-3.5 6.5-9.5 6.5S2.5 12 2.5 12zM12 15a3 3 0 1 0 0-6 3 3 0 0 0 0 6z',
  clock: 'M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18zM12 7v5l3 2',
  link: 'M10 14a4 4 0 0 0 5.7 0l3.3-3.3A4 4 0 0 0 13.3 5l-1.3 1.3M14 10a4 4 0 0 0-5.7 0L5 13.3a4 4 0 0 0 5.7 5.7l1.3-1.3',
  key: 'M8 20a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM11 13l9-9M16.5 7.5l3 3',
  menu: 'M4 7h16M4 12h16M4 17h16',
  back: 'M14.5 6l-6 6 6 6',
  bookmark: 'M6 4h12v16l-6-4-6 4z',
  search: 'M10.5 17a6.5 6.5 0 1 0 0-13 6.5 6.5 0 0 0 0 13zM15.5 15.5L20 20',
  info: 'M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18zM12 11v5M12 8v.1',
};

export const renderIcon = (name) => svg('svg.icon', { viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: paths[name] }));

export const renderLogo = () => h('img.logo', { src: new URL('../icon.svg', import.meta.url), alt: '' });
